"""The subsets that an evaluation trains on: by size, the places of each repeat's rows among the labelled ones."""

from itertools import product

import numpy as np

from coreset.arrays import IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parent import load_or_learn
from coreset.errors import CoresetError
from coreset.evaluation.labelled import Labelled
from coreset.options import EvaluateOptions, ModelOptions, ResourceOptions, ScoringOptions, SearchOptions, parse_size
from coreset.runtime.context import embedding_runtime
from coreset.runtime.progress import progress_callback, report_progress
from coreset.sampling.planning import make_plan
from coreset.sampling.quotas import QuotaRequest
from coreset.sampling.select import choose

Subsets = dict[int, list[IntArray]]

_DEFAULT_SIZES = (250, 1_000, 4_000)
_CURVE = (0.5, 1, 2, 4)  # the random subsets' sizes, as multiples of each that is tried


def sizes_to_try(wishes: EvaluateOptions, labelled: Labelled) -> list[int]:
    rows = len(labelled.train)
    if not wishes.sizes:
        return [size for size in _DEFAULT_SIZES if size <= rows / 2] or [rows // 4]
    name = f"{labelled.parent.table.name} that are not held out"
    sizes = sorted({parse_size(size, rows, name, "sizes") for size in wishes.sizes})
    if sizes[0] < 3 or sizes[-1] == rows:
        raise CoresetError(f"--sizes must be from 3 to {rows - 1:,}, one less than the rows that are not held out.")
    return sizes


def random_subsets(labelled: Labelled, sizes: list[int], repeats: int, random: np.random.Generator) -> Subsets:
    """A curve around the sizes, which ends with every training row."""
    everything = len(labelled.train)
    curve = sorted({int(size * factor) for size in sizes for factor in _CURVE})
    drawn = {
        size: [labelled.stratified(size, random) for _ in range(repeats)] for size in curve if 3 <= size < everything
    }
    return drawn | {everything: [labelled.train]}


class Chooser:
    """Chooses as `select` would, from the training rows alone, which it encodes once."""

    def __init__(self, labelled: Labelled, model: ModelOptions, resources: ResourceOptions, seed: int):
        fitted = load_or_learn(labelled.seen, model, resources)
        self.parent = EncodedParent(labelled.seen, fitted, embedding_runtime(model, resources), resources)
        self.census = self.parent.count(Marks())
        self.train = labelled.train
        self.seed = seed

    def coresets(self, purpose: str, sizes: list[int], repeats: int) -> Subsets:
        found: Subsets = {size: [] for size in sizes}
        stage, total = f"Choosing for {purpose}", len(sizes) * repeats
        report_progress(stage, 0, total)
        for done, (size, repeat) in enumerate(product(sizes, range(repeats)), 1):
            found[size].append(self._coreset(purpose, size, repeat))
            report_progress(stage, done, total)
        return found

    def _coreset(self, purpose: str, size: int, repeat: int) -> IntArray:
        plan = make_plan(self.census, QuotaRequest(size), (self.seed, repeat))
        with progress_callback(lambda *_: None):  # one choice's own stages would hide how many are left
            return self.train[choose(self.parent, plan, SearchOptions(purpose=purpose), ScoringOptions())[1].rows]
