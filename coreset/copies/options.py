"""The options of every command that looks for copies."""

from dataclasses import dataclass

from coreset.options import Options, option

NEAR = 0.8


@dataclass(frozen=True)
class Copies(Options):
    """Whether copies are looked for, and how near they are."""

    find_copies: bool | None = option(None, "Look for copies even in large data, or not at all.")
    near: float = option(NEAR, "The least similarity of a copy, from 0.5 to 1.", "X", least=0.5, most=1.0)
