"""Numbers, dates and missing values as people spell them."""
