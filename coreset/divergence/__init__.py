"""Measures of how far two histograms differ: arrays in, numbers out."""
