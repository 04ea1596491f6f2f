"""The `coreset subset-db` command."""

from typing import Annotated, Any

import typer

import coreset
from coreset.cli.files import print_report
from coreset.cli.flags import AsJson, Force, add_flags
from coreset.database.options import SubsetOptions
from coreset.errors import CoresetError, Option
from coreset.io.paths import display_name
from coreset.options import ConstraintOptions, ResourceOptions, SearchOptions

_SOURCE_HELP = "A SQLite or DuckDB file, a postgresql:// URL, or a folder of Parquet or CSV files."
_OUTPUT_HELP = "Where to write the copy: a new file, a new folder or an empty Postgres database, like the source."


@add_flags(
    SubsetOptions,
    include={SearchOptions: ["seed"], ConstraintOptions: ["stratify", "keep_rows"], ResourceOptions: ["memory"]},
)
def subset_db(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP, show_default=False)],
    root: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="The table to sample, such as customers. Omit it for suggestions."),
    ] = None,
    size: Annotated[str, typer.Option(metavar="N", help="How many root rows: a count or a share.")] = "5%",
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="COPY", help=_OUTPUT_HELP)] = None,
    force: Force = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Make a small, representative copy of a database, with its foreign keys intact."""
    from coreset.database.subset import open_database
    from coreset.report.terminal import showing_progress

    if output is not None:
        open_database(source).check_output(output, force)
    elif root is not None and not options["dry_run"]:
        raise CoresetError("Name the copy with ", Option("output"), ", or add ", Option("dry_run", True), ".")
    with showing_progress():
        subset = coreset.subset_database(source, root, size, **options)
        written = None
        if output is not None and not options["dry_run"]:
            subset.write(output, force=force)
            written = display_name(output)
    print_report(subset.to_document(output=written), as_json)
