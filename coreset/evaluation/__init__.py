"""`evaluate`: what a coreset is worth to a model, on the user's own data."""
