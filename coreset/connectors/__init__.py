"""Inputs other than files of rows: databases, Delta tables, remote files and image datasets.

`coreset.sources` imports a connector only when the input needs it.
"""
