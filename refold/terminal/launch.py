"""Starts a command, and turns its errors into a message and an exit status."""

import io
import os
import signal
import sys
from collections.abc import Callable

from refold.errors import RefoldError
from refold.plugins.shortcuts import skip_arrow_docstrings, spare_the_collector


def launch(command: Callable[[list[str]], object], may_restart: bool = False) -> None:
    _use_utf8(may_restart)
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = len(arguments) < len(sys.argv) - 1
    # Nothing here does linear algebra, and numpy's idle threads would spin on the cores that decode.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux" and os.uname().machine == "x86_64":  # where Arrow is built with it
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")  # peaks a quarter below the default
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that staged files are removed
    spare_the_collector()
    skip_arrow_docstrings()
    try:
        try:
            command(arguments)
        finally:
            _flush_output()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.exit(1)
    except Exception as error:
        if debug:
            raise
        if isinstance(error, RefoldError | OSError):
            print(f"error: {error}" if not getattr(error, "mistakes", None) else error, file=sys.stderr)
        else:
            print(f"error: {type(error).__name__}: {error}\n  --debug shows the traceback", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))


def _flush_output() -> None:
    """Left to the interpreter's exit, a failure here may go unreported."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try again
        raise


def _use_utf8(may_restart: bool) -> None:
    """Only a new interpreter can change how arguments and file names are decoded."""
    if may_restart and sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
