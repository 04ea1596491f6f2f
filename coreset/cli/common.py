"""What the commands do alike."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError
from coreset.io.paths import as_local
from coreset.model.training_process import expect_training
from coreset.options import ReadOptions
from coreset.runtime.cache import Cache


@dataclass(frozen=True)
class Name:
    """An argument that names data, and so is no row of text. Unlike a Path, it leaves a URL as it is."""

    text: str

    def __fspath__(self) -> str:
        return self.text


def prepare_to_train(data: Sequence[str], options: dict[str, Any]) -> None:
    """Called before the heavy imports. A cached model is younger than its data, so file dates often show a miss."""
    if options["encoder"] == "pca" or options.get("model"):
        return
    entries = Cache(options["cache_dir"]).entries() if options["cache"] else []
    if not entries or any(Path(name).stat().st_mtime > entries[0].used for name in filter(os.path.isfile, data)):
        expect_training()


def open_data(data: Sequence[str], options: dict[str, Any]) -> Any:
    """The table, opened ahead of the API call so that the outputs can be checked before the work starts."""
    from coreset.sources import open_table

    reading = ReadOptions(**{item.name: options[item.name] for item in fields(ReadOptions)})
    return open_table(data[0] if len(data) == 1 else list(map(Name, data)), reading)


def inputs_of(table: Any, options: dict[str, Any]) -> list[Path]:
    """Every file that the command reads."""
    named = [options.get(name) for name in ("target", "features", "model")]
    named += [path for name in ("keep_rows", "exclude_rows", "exclude_like") for path in options.get(name, ())]
    return [*table.paths, *(Path(path) for path in named if path)]


def check_files(paths: Sequence[Path | str | None], force: bool, inputs: Sequence[Path], as_json: bool = False) -> None:
    """Refuse files that could not be written, or that would be written twice."""
    from coreset.io.atomic import check_writable

    named = [path for path in paths if path is not None]
    for path in named:
        if not Path(path).is_dir():
            check_writable(path, force, inputs)
    places = [path if str(path) == "-" else Path(as_local(path)).resolve() for path in [*named, *["-"] * as_json]]
    if twice := [str(place) for place in places if list(map(str, places)).count(str(place)) > 1]:
        raise CoresetError(
            f"Two outputs would go to {'standard output' if twice[0] == '-' else twice[0]}. Give each its own file."
        )


def tell(facts: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]) -> None:
    from coreset.report.json import to_json

    if as_json:
        print(to_json(facts))
    else:
        show(facts)
