"""The command line: options in, API call, report out. Nothing heavy is imported until a command runs."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from coreset.cli import cache, compare, estimate, evaluate, fit, inspect, select, split
from coreset.cli.flags import StrictCommand
from coreset.errors import CoresetError
from coreset.model.training_process import training_elsewhere
from coreset.version import __version__

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (
    select.select,
    estimate.estimate,
    compare.compare,
    fit.fit,
    split.split,
    evaluate.evaluate,
    inspect.inspect,
    cache.cache,
):
    app.command(cls=StrictCommand)(command)

ERROR, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Pick the few rows that stand for a whole data set, and say how far two data sets differ."""
    if version or not context.invoked_subcommand:
        typer.echo(__version__ if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit status, which is 1 for drift and nothing else. Whatever the user can mend is one line."""
    try:
        return _invoke(list(sys.argv[1:] if arguments is None else arguments))
    except (KeyboardInterrupt, typer.Abort):
        return _fail("Interrupted.", INTERRUPTED)
    except CoresetError as error:
        return _fail(error.with_flags)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except MemoryError:
        return _fail("The memory ran out. Give --memory a size that is free, or try fewer --jobs.")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except typer.TyperException as error:
        return _fail(error.format_message())
    except Exception:
        traceback.print_exc()
        return _fail("This is a bug in coreset. Please report it with the lines above.")


def _invoke(arguments: list[str]) -> int:
    """Without typer's own entry point, which ends with status 1 when a pipe closes."""
    program = typer.main.get_command(app)
    try:
        with program.make_context("coreset", arguments) as context:
            program.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # rich, which prints the help, ends likewise
            return BROKEN_PIPE
        raise
    finally:
        print(end="", flush=True)
    return 0


def _fail(message: str, status: int = ERROR) -> int:
    from coreset.report.terminal import printable

    with suppress(OSError):  # with nobody to tell, the status must still be right
        print(f"coreset: {printable(message)}", file=sys.stderr)
    return status


def main() -> None:
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(stop, lambda number, _: sys.exit(128 + number))  # so that half-written files are removed
    with training_elsewhere():
        sys.exit(run())
