"""A file for each format, each a `Table`."""
