"""The `refold` command."""

import refold
from refold.plugins.shortcuts import hide_pandas
from refold.terminal.launch import launch
from refold.terminal.running import run_and_report


def main() -> None:
    launch(_command, may_restart=True)


def _command(arguments: list[str]) -> None:
    match arguments:
        case ["run", pipeline] if not pipeline.startswith("-"):  # nothing to parse, so spare loading Typer
            hide_pandas()
            run_and_report(refold.load(pipeline).run, as_json=False)
        case _:
            from refold.cli.app import VERBS, make_app

            make_app([verb for verb in VERBS if verb in arguments[:1]] or VERBS)(
                arguments, prog_name="refold"
            )
