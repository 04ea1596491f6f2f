"""How results are shown. This package knows no command.

Each command's `report.py` builds a `Document` (document.py) from its result, and terminal.py, html.py and json.py
render it. This module has the base classes that give a result its page and its view in a notebook.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError
from coreset.report.document import Document, Facts

if TYPE_CHECKING:
    from pandas import DataFrame


class Displayable(ABC):
    """A result that can be shown in the terminal, as JSON and in a notebook."""

    @abstractmethod
    def to_dict(self) -> Facts:
        """Return the result as plain values, which are those that the command prints as JSON."""

    @abstractmethod
    def to_document(self, **outputs: object) -> Document:
        """Return the report on this result. The command line adds the files that it wrote to the facts as `outputs`."""

    def to_text(self) -> str:
        """Return the summary that the command prints."""
        from coreset.report.terminal import render_text

        return render_text(self.to_document())

    def _repr_html_(self) -> str:
        # The renderer is imported late, since its templates and charts take a second to load.
        from coreset.report.html import render_fragment

        return render_fragment(self.to_document().build_pages())


class Reportable(Displayable):
    """A result that can also write its page to a file."""

    # The files that were read. The page never replaces one, and is no more widely readable than they are.
    _inputs: Sequence[Path | str] = ()

    def report(self, path: Path | str, *, force: bool = False) -> None:
        """Write the report as one self-contained HTML page. `force` replaces an existing file."""
        from coreset.io.atomic import atomic_file, check_writable
        from coreset.report.html import render_html

        check_writable(path, force, self._inputs)
        content = render_html(self.to_document().build_pages()).encode()
        with atomic_file(path, self._inputs) as file:
            file.write(content)


class Record(dict[str, Any]):
    """The base of a frozen dataclass that is also a dictionary, so that `record.name` is `record["name"]`.

    Users can then pass a list of records to `json.dumps` or `pandas.DataFrame` as it is.
    """

    def __post_init__(self) -> None:
        self.update(vars(self))


def make_data_frame(content: Iterable[Mapping[str, object]] | Mapping[str, object]) -> "DataFrame":
    """Return a pandas table of some rows, or of a dictionary of columns."""
    try:
        from pandas import DataFrame
    except ImportError:
        raise CoresetError("to_frame() needs pandas. Run: pip install pandas, or use to_dict().") from None
    if isinstance(content, Mapping):
        return DataFrame(content)
    return DataFrame([dict(row) for row in content])
