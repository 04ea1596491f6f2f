"""`coreset cache`"""

from datetime import datetime
from typing import Annotated, Any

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
    if action not in ("list", "clear"):
        raise CoresetError(f'coreset cache takes list or clear, not "{action}".')
    store, clear = coreset.Cache(cache_dir), clear or action == "clear"
    entries = store.clear() if clear else store.entries()
    listed = [
        {"file": entry.path.name, "kind": entry.kind, "bytes": entry.size, "used": entry.used} for entry in entries
    ]
    tell({"folder": str(store.folder), "cleared": clear, "entries": listed}, as_json, _show)


def _show(facts: dict[str, Any]) -> None:
    from coreset.report.terminal import grid, lines, show

    entries = facts["entries"]
    rows = [
        (own["kind"], f"{own['bytes'] / 1e6:.2f} MB", f"used {datetime.fromtimestamp(own['used']):%Y-%m-%d %H:%M}")
        for own in entries
    ]
    megabytes = sum(own["bytes"] for own in entries) / 1e6
    total = f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {megabytes:.1f} MB"
    sections = [("Folder", lines([facts["folder"]])), ("Entries", None if facts["cleared"] else grid(rows, right=[1]))]
    show(f"Removed {total}." if facts["cleared"] else f"The cache holds {total}.", sections)
