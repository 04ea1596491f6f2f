"""Select the rows that models learn most from: arrays in, row numbers out. Start reading at `students.py`."""
