"""`subset-db`: a small copy of a whole database, in which every join works and the totals are in proportion.

subset.py has the steps. They are written once, as SQL that engine.py sends to the source's own engine, and sqlite.py,
duckdb.py, folder.py and postgres.py each supply a dialect, a catalogue and a way to copy rows.
"""
