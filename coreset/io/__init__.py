"""Reading and writing of tables. `table.py` defines the interface, and `coreset.sources` chooses the reader."""
