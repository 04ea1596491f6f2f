"""The `coreset cache` command and its report."""

from datetime import datetime
from typing import Annotated

import typer

import coreset
from coreset.cli.files import print_report
from coreset.cli.flags import AsJson
from coreset.errors import CoresetError
from coreset.report.document import Document, Facts, Grid, Section


def cache(
    action: Annotated[
        str, typer.Argument(metavar="[list|clear]", help="List the entries, or delete them all.")
    ] = "list",
    cache_dir: Annotated[str | None, typer.Option(metavar="FOLDER", help="The folder of the cache.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="The same as 'clear'.")] = False,
    as_json: AsJson = False,
) -> None:
    """List or clear the cached models and embeddings."""
    if action not in ("list", "clear"):
        raise CoresetError(f'coreset cache takes list or clear, not "{action}".')
    clear = clear or action == "clear"
    store = coreset.Cache(cache_dir)
    entries = store.clear() if clear else store.entries()
    entry_facts = [
        {"file": entry.path.name, "kind": entry.kind, "bytes": entry.size, "used": entry.used} for entry in entries
    ]
    print_report(_cache_document({"folder": str(store.folder), "cleared": clear, "entries": entry_facts}), as_json)


def _cache_document(facts: Facts) -> Document:
    entries = facts["entries"]
    megabytes = sum(entry["bytes"] for entry in entries) / 1e6
    total = f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {megabytes:.1f} MB"
    folder = Section("Folder", [facts["folder"]])
    if facts["cleared"]:
        return Document(facts, f"Removed {total}.", [folder])
    rows = []
    for entry in entries:
        last_used = datetime.fromtimestamp(entry["used"])
        rows.append((entry["kind"], f"{entry['bytes'] / 1e6:.2f} MB", f"used {last_used:%Y-%m-%d %H:%M}"))
    return Document(
        facts, f"The cache holds {total}.", [folder, Section("Entries", grid=Grid(rows, right_aligned=[1]))]
    )
