"""Text files: their bytes, their records, and where the table lies among them."""
