"""Exact and near copies: families within one table, and the rows that resemble another's."""
