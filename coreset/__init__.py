"""Pick the few rows that stand for a whole data set, and say how far two data sets differ."""
