"""Exact duplicates and near-duplicates, within one table or between two.

`finder` is what the commands use. `columns` decides which columns are compared, `hashing` turns a table's rows into
hashes or `signatures`, and `lsh` finds the similar signatures. `clusters` and `matches` build the results from these.
"""
