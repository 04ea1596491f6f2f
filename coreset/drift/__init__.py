"""Drift detection: `fit` summarises the reference, and `compare` tests the current data against it.

`profiling` counts both datasets' histograms, and `significance` tests whether they differ. `quality` adds data-quality
checks, with the help of `sketches`, `continuing` and `text`. `findings` gives each column and learnt axis a status, and
`result` reaches the verdict.

A reference that spans many periods is a history, which then decides the verdict. `timeline` cuts data into periods.
`figures` and `relations` list the statistics that describe a period, which the results call figures, and `measuring`
and `period_samples` compute them. `history` does so for the reference. `normal` learns each figure's normal range, and
`monitoring` checks the current data against them.
"""
