"""The one error that bad input raises."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_FLAG_NAMES = {"kinds": "as", "purpose": "for"}  # Python reserves these two words.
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


@dataclass(frozen=True)
class Option:
    """An option that a message names. The command line shows it as a flag, and Python as a keyword."""

    keyword: str
    value: object = None  # None names the option alone. True and False turn a switch on and off.

    def as_flag(self) -> str:
        """Return the option as it is typed on the command line, such as `--size 5,000` or `--no-header`."""
        name = _FLAG_NAMES.get(self.keyword, self.keyword.replace("_", "-"))
        if self.value is None or self.value is True:
            return f"--{name}"
        if self.value is False:
            return f"--no-{name}"
        text = self._value_text()
        return f'--{name} "{text}"' if " " in text or "=" in text else f"--{name} {text}"

    def as_keyword(self) -> str:
        """Return the option as it is typed in Python, such as `size=5_000` or `header=False`."""
        if self.value is None:
            return f"`{self.keyword}`"
        if isinstance(self.value, bool):
            return f"{self.keyword}={self.value}"
        text = self._value_text()
        is_numeral = text.replace(",", "").replace(".", "", 1).isdigit()
        if is_numeral or isinstance(self.value, int | float):
            return f"{self.keyword}={text.replace(',', '_')}"
        return f'{self.keyword}="{text}"'

    def _value_text(self) -> str:
        return f"{self.value:,}" if isinstance(self.value, int) else str(self.value)


Message = tuple[str | Option, ...]  # Text in parts, of which some are options.


def format_with_flags(message: Message) -> str:
    """Return a message as the command line words it."""
    return "".join(part if isinstance(part, str) else part.as_flag() for part in message)


def format_with_keywords(message: Message) -> str:
    """Return a message as the Python API words it."""
    return "".join(in_python_terms(part) if isinstance(part, str) else part.as_keyword() for part in message)


class CoresetError(ValueError):
    """Bad input that the user can fix. The message is one line that names the thing, the cause and the way out.

    It is given in parts, of which some are options: `CoresetError("Give ", Option("label"), ".")`.
    """

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(*parts)
        self.parts = parts

    @property
    def options(self) -> tuple[Option, ...]:
        """The options that the message names, in its order."""
        return tuple(part for part in self.parts if isinstance(part, Option))

    @property
    def with_flags(self) -> str:
        """The message as the command line words it."""
        return format_with_flags(self.parts)

    def __str__(self) -> str:
        return format_with_keywords(self.parts)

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


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
