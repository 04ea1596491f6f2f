"""The chosen rows, written whole or not at all."""
