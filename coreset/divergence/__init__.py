"""The measures and their significance: arrays in, numbers out."""
