"""A parent of any size: its partitions, the passes over them, and finding rows in it."""
