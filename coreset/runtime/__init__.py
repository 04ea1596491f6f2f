"""How work is run: compiled kernels, threads, memory and progress."""
