"""Passes over a parent of any size, which feed the search: tables in, row numbers out."""
