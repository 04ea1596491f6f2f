"""What belongs to an image and travels with it: files of its own, and its entries in files that describe many."""
