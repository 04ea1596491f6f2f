"""Exact duplicates and near-duplicates, within one table or between two.

`finder` is what the commands use. Three questions have a rule each, because their mistakes have opposite costs:

- `linkage` finds the rows that a split keeps together. A missed match would be data leakage.
- `clusters` finds the rows of which `--unique` takes one. A false match would lose data.
- `matches` and `decontamination` find a benchmark's items, by `containment`. A missed item would be trained on.

`columns` decides which columns are compared. `hashing` and `images` turn them into `signatures`, and `lsh` finds the
similar ones. `letters` normalises texts for all of them.
"""
