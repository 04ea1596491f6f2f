"""The rows that models learn most from: arrays in, row numbers out."""
