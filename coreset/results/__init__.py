"""What the commands return: row numbers and figures, which can be written and shown."""
