"""The command that runs a pipeline: `refold run`, or a script that has built one."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from typing import Any

import typer

from refold.terminal.launch import launch
from refold.terminal.options import AsJson, AsOf, ProfileData, ProfileName, Settings, run_options
from refold.terminal.running import Run, failure_as_json, run_and_report


def with_run_options(find: Callable[..., Run]) -> Callable[..., None]:
    """A command that takes the arguments of `find`, and then the options of the run that it finds."""

    def command(
        profile: ProfileName = None,
        settings: Settings = None,
        as_of: AsOf = None,
        profile_data: ProfileData = False,
        as_json: AsJson = False,
        **arguments: Any,
    ) -> None:
        with failure_as_json(as_json):
            options = run_options(profile, settings, as_of)
            run_and_report(find(**arguments), as_json, profile_data=profile_data, **options)

    *options, _ = signature(command).parameters.values()
    vars(command)["__signature__"] = Signature([*signature(find).parameters.values(), *options])
    command.__doc__ = find.__doc__
    return command


def run_as_script(run: Run, profile: str | None, usual: Mapping[str, Any], as_of: str | None) -> None:
    def find() -> Run:
        """Run the pipeline. It writes every output, or none."""
        return lambda parameters, **options: run(parameters={**usual, **parameters}, **options)

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    defaults = {"profile": profile, "as_of": as_of}
    app.command(context_settings={"default_map": defaults})(with_run_options(find))
    launch(partial(app, prog_name=Path(sys.argv[0]).name))
