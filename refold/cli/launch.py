"""Starts a command, and turns its errors into a message and an exit status."""

import atexit
import gc
import os
import signal
import sys

import typer

from refold.errors import RefoldError


def launch(app: typer.Typer, name: str) -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = len(arguments) < len(sys.argv) - 1
    # Nothing here does linear algebra, and numpy's idle threads would spin on the cores that decode.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that staged files are removed
    # What start-up makes lives to the end; looking for garbage among it would cost a tenth of a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name=name)
    except Exception as error:
        if debug:
            raise
        if isinstance(error, RefoldError | OSError):
            print(f"error: {error}" if not getattr(error, "mistakes", None) else error, file=sys.stderr)
        else:
            print(f"error: {type(error).__name__}: {error}\n  --debug shows the traceback", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
