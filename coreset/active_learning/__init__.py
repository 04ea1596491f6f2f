"""Active learning: how uncertain a model is of each row, and a varied batch of the uncertain ones."""
