"""The options that only `compare` has."""

from dataclasses import dataclass

from coreset.options import Options, option


@dataclass(frozen=True)
class Judging(Options):
    """When a difference matters."""

    tolerance: float = option(0.1, "The least gap that is large.", "X", least=0.0, most=1.0)
    alpha: float = option(0.001, "The p-value below which a gap is detectable.", "X", least=0.0, most=1.0)
