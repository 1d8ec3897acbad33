"""The `refold` command. Its verbs import what they use when they run, so that `--help` is quick."""

from importlib import import_module
from typing import Annotated

import typer

from refold.cli.launch import launch
from refold.cli.runs import runs
from refold.plugins.pandas_probe import hide_pandas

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
    "tail",
]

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
app.add_typer(runs, name="runs")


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
    """`launch` acts on `--debug`, wherever it stands; it is declared here for the help."""
    hide_pandas()


def main() -> None:
    launch(app, "refold")
