"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class CoresetError(ValueError):
    """Something the user can mend. The message is one line: the thing, the cause and the way out."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists the first few."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[close[0]]}"?'
    listed = ", ".join(f'"{name}"' for name in list(names.values())[:6])
    return f"There is {listed}{', ...' if len(names) > 6 else ''}."
