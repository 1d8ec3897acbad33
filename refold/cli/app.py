"""The verbs as one application. They import what they use when they run, so that `--help` is quick."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from refold.plugins.shortcuts import hide_pandas

VERBS = [
    "run",
    "check",
    "preview",
    "select",
    "schema",
    "convert",
    "test",
    "export",
    "profiles",
    "plugins",
    "serve",
    "studio",
    "deploy",
    "deployments",
    "tail",
    "runs",
]


def make_app(verbs: Sequence[str] = VERBS) -> typer.Typer:
    app = typer.Typer(
        help="Restructure nested Avro and JSON records.",
        epilog="Exit status: 0 done, 1 the run failed, 2 the pipeline or the call is wrong.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for verb in verbs:
        command = getattr(import_module(f"refold.cli.{verb}"), verb)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=verb)
        else:
            app.command(verb)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"refold {version('refold')}")
        raise typer.Exit


def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """`launch` acts on `--debug`, wherever it stands; it is declared here for the help."""
    hide_pandas()
