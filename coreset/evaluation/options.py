"""The options that only `evaluate` has."""

from collections.abc import Sequence
from dataclasses import dataclass

from coreset.options import Options, option


@dataclass(frozen=True)
class Evaluating(Options):
    """What an evaluation tries."""

    sizes: Sequence[int | float | str] = option((), "Counts or shares to try.", "250,1000,4000", many=True)
    repeats: int = option(3, "Subsets of each kind and size.", "N", least=2, most=1_000)
    training: bool = option(True, "Also try coresets --for training, which take most of the time.")
