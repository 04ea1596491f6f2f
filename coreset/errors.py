"""The one error that bad input raises."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_KEYWORDS = {"as": "kinds", "for": "purpose"}
_SWITCHES = {
    "balance",
    "find-copies",
    "force",
    "header",
    "link",
    "only-new",
    "skip-empty",
    "total",
    "unique",
    "write-design",
}
_CHOICES = "cpu|day-first|evaluation|likeness|month-first|none|original|pca|pixels|training"
_QUOTED_OR_FLAG = re.compile(
    r'"[^"]*"|: (?:coreset|pip) .*'  # the user's own text and whole commands stay as they are
    rf'|(?<![\w/-])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?: (?P<value>"[^"]*"|\d(?:[\w,.%]*[\w%])?|(?:{_CHOICES})\b))?'
)


class CoresetError(ValueError):
    """Something the user can mend. The message is one line: the thing, the cause and the way out.

    It is written with the command line's flags, and `str` gives it with Python's keywords.
    """

    @property
    def with_flags(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return in_python_terms(self.with_flags)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


def in_python_terms(text: str) -> str:
    return _QUOTED_OR_FLAG.sub(
        lambda found: _as_keyword(found["flag"], found["value"]) if found["flag"] else found[0], text
    )


def _as_keyword(flag: str, value: str | None) -> str:
    keyword = _KEYWORDS.get(flag, flag.removeprefix("no-").replace("-", "_"))
    if flag in _SWITCHES or flag.startswith("no-"):
        return f"{keyword}={flag in _SWITCHES}" + (f" {value}" if value else "")
    if value is None:
        return f"`{keyword}`"
    if value.replace(",", "").replace(".", "", 1).isdigit():
        return f"{keyword}={value.replace(',', '_')}"
    return f'{keyword}="{value.strip(chr(34))}"'


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists the first few."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[close[0]]}"?'
    listed = ", ".join(f'"{name}"' for name in list(names.values())[:6])
    return f"There is {listed}{', ...' if len(names) > 6 else ''}."
