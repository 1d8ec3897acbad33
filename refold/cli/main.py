"""The `refold` command. Its verbs import what they use when they run, so that `--help` is quick."""

import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from refold.errors import RefoldError

VERBS = ["run", "check", "preview", "select", "schema", "convert", "profiles", "plugins"]

app = typer.Typer(
    help="Restructure nested Avro and JSON records.",
    epilog="Exit status: 0 done, 1 the run failed, 2 the pipeline or the call is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _verb in VERBS:
    app.command(_verb)(getattr(import_module(f"refold.cli.{_verb}"), _verb))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"refold {version('refold')}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """`main` acts on `--debug`, wherever it stands; it is declared here for the help."""


def main() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = len(arguments) < len(sys.argv) - 1
    # Nothing here does linear algebra, and numpy's idle threads would spin on the cores that decode.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that staged files are removed
    try:
        app(arguments, prog_name="refold")
    except Exception as error:
        if debug:
            raise
        if isinstance(error, RefoldError | OSError):
            print(f"error: {error}" if not getattr(error, "mistakes", None) else error, file=sys.stderr)
        else:
            print(f"error: {type(error).__name__}: {error}\n  --debug shows the traceback", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
