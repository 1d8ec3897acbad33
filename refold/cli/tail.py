import sys
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

import typer

from refold.cli.calling import DEFAULT_URL, ServerUrl, call
from refold.errors import RunError


def tail(
    stream: Annotated[str, typer.Argument(help="A stream's name.", show_default=False)],
    offset: Annotated[
        str, typer.Option(help="Where to start: 0 is the oldest record, -N the last N.")
    ] = "-10",
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many records.")] = None,
    url: ServerUrl = DEFAULT_URL,
) -> None:
    """Print a stream's records as they come, as JSON Lines."""
    import requests

    path, printed = f"/streams/{quote(stream, safe='')}/tail", 0
    with (
        call("GET", url, path, params={"offset": offset}, stream=True) as answer,
        suppress(requests.RequestException),
    ):
        for line in answer.iter_lines(None):
            if line.startswith(b"data: "):
                sys.stdout.buffer.write(line.removeprefix(b"data: ") + b"\n")
                if (printed := printed + 1) == limit:
                    return
            elif line.startswith(b"id: "):
                offset = line.removeprefix(b"id: ").decode()
                sys.stdout.buffer.flush()
    raise RunError(f"the server ended the feed; go on with --offset {offset}")
