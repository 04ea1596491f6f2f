"""Means, rates and totals of a parent, with intervals, from a sample that was drawn by lot."""
