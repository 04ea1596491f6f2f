"""The encoder, the parent's frequency vectors, their file and the cache."""
