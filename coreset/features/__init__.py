"""Column kinds, and columns to points and bins."""
