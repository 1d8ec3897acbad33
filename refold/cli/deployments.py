"""`refold deployments`: the streaming pipelines of a running server."""

from typing import Annotated, Any

import typer

from refold.cli.calling import DEFAULT_URL, ServerUrl, call, served_key
from refold.errors import RunError

Pipeline = Annotated[str, typer.Argument(help="A pipeline's file, id or name.", show_default=False)]

deployments = typer.Typer()


@deployments.callback(invoke_without_command=True)
def list_deployments(context: typer.Context, url: ServerUrl = DEFAULT_URL) -> None:
    """List the deployed pipelines, or stop, resume or remove one."""
    if not context.invoked_subcommand:
        listed = call("GET", url, "/deployments").json()["deployments"]
        print("\n".join(map(_described, listed)) or "No pipeline is deployed.")
    else:
        context.default_map = {context.invoked_subcommand: {"url": url}}


@deployments.command()
def stop(pipeline: Pipeline, url: ServerUrl = DEFAULT_URL) -> None:
    """Stop a pipeline, also across restarts. Its records wait for it."""
    print(_described(_ask("stop", pipeline, url)))


@deployments.command()
def resume(pipeline: Pipeline, url: ServerUrl = DEFAULT_URL) -> None:
    """Go on with the version that was deployed, from where it stopped."""
    status = _ask("resume", pipeline, url)
    if status["error"]:
        raise RunError(_described(status))
    print(_described(status))


@deployments.command()
def remove(pipeline: Pipeline, url: ServerUrl = DEFAULT_URL) -> None:
    """Stop a pipeline and keep no records for it. Its file and position stay."""
    _ask("remove", pipeline, url)
    print(f"{pipeline} is no longer deployed")


def _ask(action: str, pipeline: str, url: str) -> Any:
    key = served_key(pipeline, call("GET", url, "/deployments").json()["folder"])
    return call("POST", url, f"/deployments/{action}", json={"pipeline": key}).json()


def _described(status: dict[str, Any]) -> str:
    counts = ", ".join(f"{status[name]:,} {name}" for name in ("read", "written", "rejected", "waiting"))
    line = f"{status['file']} is {status['state']}: {counts}, {sum(status['lag'].values()):,} behind"
    edited = status["edited"] and f"changed since this version was deployed: {', '.join(status['edited'])}"
    return "\n  ".join(filter(None, [line, edited, status["error"]]))
