"""`split`: train, validation and test sets or folds, with balanced distributions and no data leakage."""
