"""The one error that bad input raises, the options that its message can name, and helpers for wording messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

# These two flags are reserved words in Python, so their keywords differ.
_FLAG_NAMES = {"kinds": "as", "purpose": "for"}
_MAX_NAMES_LISTED = 6  # A message lists this many known names when none is near the given one.
_shows_flags = False  # Whether a command is running. It is not a context variable, since every thread must see it.


@dataclass(frozen=True)
class Option:
    """An option that a message names. The command line shows it as a flag, and Python as a keyword.

    An error takes it as a part. A note or a summary is a plain string, and takes it in an f-string.
    """

    keyword: str
    value: object = None  # None names the option alone. True and False turn a switch on and off.
    quoted: bool = False  # Whether the flag has its value in quotes even if the shell needs none.

    def __str__(self) -> str:
        return self.as_flag() if _shows_flags else self.as_keyword()

    def as_flag(self) -> str:
        """Return the option as it is typed on the command line, such as `--size 5,000` or `--no-header`."""
        name = _FLAG_NAMES.get(self.keyword, self.keyword.replace("_", "-"))
        if self.value is None or self.value is True:
            return f"--{name}"
        if self.value is False:
            return f"--no-{name}"
        text = self._value_text()
        return f'--{name} "{text}"' if self.quoted or " " in text or "=" in text else f"--{name} {text}"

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


@contextmanager
def showing_flags() -> Iterator[None]:
    """Make an `Option` in an f-string show as a flag, for as long as a command runs."""
    global _shows_flags
    previous, _shows_flags = _shows_flags, True
    try:
        yield
    finally:
        _shows_flags = previous


Message = tuple[str | Option, ...]  # Text in parts, of which some are options.


def format_with_flags(message: Message) -> str:
    """Return a message as the command line words it."""
    return "".join(part if isinstance(part, str) else part.as_flag() for part in message)


def format_with_keywords(message: Message) -> str:
    """Return a message as the Python API words it."""
    return "".join(part if isinstance(part, str) else part.as_keyword() for part in message)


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


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest of the known names, or else lists the first few."""
    names = {name.casefold(): name for name in known}
    if close_matches := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[close_matches[0]]}"?'
    listed = [f'"{name}"' for name in names.values()]
    rest = f" and {len(listed) - _MAX_NAMES_LISTED:,} more" if len(listed) > _MAX_NAMES_LISTED else ""
    return f"The choices are {', '.join(listed[:_MAX_NAMES_LISTED])}{rest}."


def changed_data_error(name: str) -> CoresetError:
    """Return the error for data that differs between two passes over it."""
    return CoresetError(f"{name} changed while it was being read. Run again once it is complete.")


def first_line(error: Exception) -> str:
    """Return the start of a library's error message, to quote in one of ours."""
    line = str(error).strip().partition("\n")[0]
    return (line[:160] or type(error).__name__).rstrip(". ")


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_row(row: Iterable[str]) -> str:
    """Return the start of a row in quotes, for a message."""
    text = " ".join(" ".join(row).split())
    return f'"{text}"' if len(text) <= 40 else f'"{text[:37]}..."'
