"""`select`: the few rows that stand for a whole data set."""
