"""Estimate a dataset's means, rates and totals, with confidence intervals, from a probability sample of it."""
