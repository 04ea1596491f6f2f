"""Quotas, trials, shards and swaps: arrays in, row numbers out."""
