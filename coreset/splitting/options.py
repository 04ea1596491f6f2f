"""The options that only `split` has."""

from dataclasses import dataclass

from coreset.options import Options, option


@dataclass(frozen=True)
class Splitting(Options):
    """The parts of a split."""

    test: int | float | str | None = option(None, "A count or a share: 20% unless told, none with --folds.", "N")
    validation: int | float | str | None = option(None, "A count or a share for a third part.", "N")
    folds: int | None = option(None, "Part the rest into this many folds.", "K", least=2, most=250)
