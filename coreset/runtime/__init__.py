"""How work is run: threads, compiled kernels, devices, memory, local storage and progress."""
