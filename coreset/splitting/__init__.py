"""`split`: parts of a data set with the same columns and classes."""
