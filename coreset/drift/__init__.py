"""`compare` and `fit`: how far data sets differ, whether it matters, and where."""
