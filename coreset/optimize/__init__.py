"""The search for a representative subset: arrays in, row numbers out. Start reading at `refine.py`."""
