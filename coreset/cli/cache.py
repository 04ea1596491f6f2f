"""`coreset cache`"""

from typing import Annotated

import typer

import coreset
from coreset.cli.common import tell
from coreset.cli.flags import AsJson
from coreset.errors import CoresetError


def cache(
    action: Annotated[str, typer.Argument(metavar="[list|clear]", help="What to do.")] = "list",
    cache_dir: Annotated[str | None, typer.Option(metavar="FOLDER", help="The cache's folder.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="The same as 'clear'.")] = False,
    as_json: AsJson = False,
) -> None:
    """List or clear the cached models and embeddings."""
    from coreset.report.overview import show_cache

    if action not in ("list", "clear"):
        raise CoresetError(f'coreset cache takes list or clear, not "{action}".')
    store, clear = coreset.Cache(cache_dir), clear or action == "clear"
    entries = store.clear() if clear else store.entries()
    listed = [
        {"file": entry.path.name, "kind": entry.kind, "bytes": entry.size, "used": entry.used} for entry in entries
    ]
    tell({"folder": str(store.folder), "cleared": clear, "entries": listed}, as_json, show_cache)
