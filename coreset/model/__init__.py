"""The fitted model: the encoder and its training, the dataset's histograms, and the file that stores them."""
