"""`inspect`: how a data set will be read."""
