"""One result, shown in the terminal, as JSON or as a page."""
