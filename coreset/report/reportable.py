"""What every result with a page can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coreset.io.atomic import atomic_file, check_writable

if TYPE_CHECKING:
    from coreset.report.page import Page


class Reportable(ABC):
    """`_pages` imports its builder late, since charts and templates take a second to load."""

    _inputs: Sequence[Path] = ()  # the files that were read: never written to, and no page is more widely readable

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def _pages(self) -> "list[Page]": ...

    def report(self, path: Path | str, *, force: bool = False) -> None:
        """Write one HTML page that needs no network."""
        from coreset.report.page import render

        check_writable(path, force, self._inputs)
        content = render(self._pages()).encode()
        with atomic_file(path, self._inputs) as file:
            file.write(content)

    def _repr_html_(self) -> str:
        from coreset.report.page import render

        return render(self._pages(), whole=False)
