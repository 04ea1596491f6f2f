"""Drift detection: `fit` summarises the reference data (P), and `compare` tests the current data (Q) against it.

`profiling` counts both datasets' histograms, and `significance` tests whether they differ. `quality` adds data-quality
checks, with the help of `sketches`, `periods` and `text`. `findings` gives each column and learnt axis a status, and
`result` reaches the verdict.
"""
