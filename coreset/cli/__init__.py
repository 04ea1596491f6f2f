"""The command line. Each command's module turns flags into one call of the Python API, and prints the report.

This module is the entry point: it loads the command that was named, and turns every failure into one line and an exit
status. Its functions import what they need, so that a Ctrl-C during those imports is handled too. Nothing heavy is
imported until a command runs, so `--help` is quick.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from coreset.runtime.process import PROCESS

if TYPE_CHECKING:
    import typer

# Each command is the function of that name, with _ for -, in the module of that name. The help keeps this order.
COMMANDS = ("select", "estimate", "compare", "fit", "split", "evaluate", "subset-db", "inspect", "cache")
_SEARCHING_COMMANDS = ("select", "split", "evaluate", "subset-db")  # These use the optimiser's kernels.

# Statuses 1 and 3 belong to `compare`, so that a script can tell drift from any failure.
_EXIT_ERROR = 2
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main() -> None:
    """Run the `coreset` program, and exit with its status."""
    will_search = sys.argv[1:] and sys.argv[1] in _SEARCHING_COMMANDS
    try:
        with PROCESS.own(compiler_module="coreset.optimize.precompile" if will_search else None):
            from coreset.model.training_process import allow_training_process

            with allow_training_process():
                sys.exit(run())
    except KeyboardInterrupt as error:
        sys.exit(_handle_failure(error, ()))


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A failure that the user can fix is printed as one line."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    names_a_command = bool(arguments) and arguments[0] in COMMANDS
    try:
        import typer

        from coreset.errors import showing_flags
        from coreset.runtime.storage import recording_inputs

        program = typer.main.get_command(build_app(arguments[:1] if names_a_command else COMMANDS))
        try:
            # typer's own entry point is not used, because it exits with status 1 when a pipe closes.
            with recording_inputs(), showing_flags(), program.make_context("coreset", arguments) as context:
                program.invoke(context)
        finally:
            print(end="", flush=True)  # A closed pipe must show here, and not as Python exits.
    except BaseException as error:
        return _handle_failure(error, arguments)
    return 0


def build_app(commands: Sequence[str] = COMMANDS) -> "typer.Typer":
    """Return the typer application with these commands. Only their modules are imported."""
    import typer

    from coreset.cli.flags import Program, StrictCommand, show_version_or_help

    # Without a default for --help, typer would import pydantic to check it.
    settings = {"help_option_names": ["-h", "--help"], "default_map": {"help": False}}
    app = typer.Typer(cls=Program, add_completion=False, pretty_exceptions_enable=False, context_settings=settings)
    app.callback(invoke_without_command=True)(show_version_or_help)
    for name in commands:
        python_name = name.replace("-", "_")
        app.command(name, cls=StrictCommand)(getattr(import_module(f"coreset.cli.{python_name}"), python_name))
    return app


def _handle_failure(error: BaseException, arguments: Sequence[str]) -> int:
    """Tell the user why the command stopped, if there is anything to tell, and return the exit status."""
    if PROCESS.was_interrupted or isinstance(error, KeyboardInterrupt):
        return _print_line("Interrupted.", _EXIT_INTERRUPTED)
    import traceback

    import typer

    from coreset.errors import CoresetError
    from coreset.io.paths import hide_secrets

    match error:
        case typer.Exit():
            return error.exit_code
        case CoresetError():
            return _print_error(hide_secrets(error.with_flags, arguments))
        case BrokenPipeError():
            # The reader, such as `head`, has all that it wants. Python's last flush must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _EXIT_BROKEN_PIPE
        case SystemExit(__context__=BrokenPipeError()):
            # rich, which prints the help, answers a closed pipe by exiting with status 1.
            return _EXIT_BROKEN_PIPE
        case MemoryError():
            return _print_error("Out of memory. Set --memory to the amount that is free, or lower --jobs.")
        case OSError():
            message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
            return _print_error(hide_secrets(message, arguments))
        case typer.TyperException():
            return _print_error(hide_secrets(error.format_message(), arguments))
        case Exception():
            traceback.print_exception(error)
            return _print_error("This is a bug in coreset. Please report it with the lines above.")
    raise error


def _print_error(message: str) -> int:
    from coreset.report.document import printable

    return _print_line(printable(message), _EXIT_ERROR)


def _print_line(line: str, status: int) -> int:
    # Even if standard error is closed, the status must be right.
    with suppress(OSError):
        print(f"coreset: {line}", file=sys.stderr)
    return status
