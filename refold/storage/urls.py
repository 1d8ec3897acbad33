"""From a path or URL to a place on a connector."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from avpath.errors import Suggestion, did_you_mean
from refold.errors import Mistake, PipelineError, mistake
from refold.plugins import registry
from refold.plugins.connector import Connector
from refold.storage.location import WEB_SCHEMES, Location

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/?]*)(.*)", re.DOTALL)


def locate(text: str, folder: Path, connections: Mapping[str, Mapping[str, Any]]) -> Location:
    """Where `text` points. A plain path starts at `folder`, and `-` stays as it is. Does no I/O."""
    if not text.strip() or "\0" in text:
        raise mistake("a path cannot be empty or hold a NUL character")
    if not (url := _URL.fullmatch(text)):
        path = text if text == "-" else os.path.abspath(folder / os.path.expanduser(text))
        return Location(_connector("file", "", connections), path)

    scheme, authority, path = url[1].lower(), url[2], url[3]
    if ":" in authority.rpartition("@")[0]:
        raise mistake("a URL cannot hold a password", hint="put it in a profile's connection, as ${env:NAME}")
    if scheme == "file":
        if authority not in ("", "localhost"):
            raise mistake("a file URL has no host", hint=Suggestion.of(f"file:///{authority}{path}"))
        authority, path = "", unquote(path)
    if scheme in WEB_SCHEMES:
        path = "/" + path.removeprefix("/").partition("#")[0]
    else:
        path = posixpath.normpath("/" + path.lstrip("/"))
    return Location(_connector(scheme, authority, connections), path)


def scheme_of(text: str) -> str:
    return url[1].lower() if (url := _URL.fullmatch(text)) else "file"


def _connector(scheme: str, authority: str, connections: Mapping[str, Mapping[str, Any]]) -> Connector:
    plugin = scheme if scheme in registry.installed("connectors") else "fsspec"
    model: type[Connector] = registry.load("connectors", plugin)
    name = authority if authority in connections else scheme
    try:
        return model.model_validate({**connections.get(name, {}), "scheme": scheme, "authority": authority})
    except ValidationError as error:
        owner = f"connection {name!r}" if name in connections else f"{scheme}://{authority}"
        # Not chained: pydantic's own text shows the values, and one of them may be a secret.
        raise PipelineError(_wrong_settings(owner, model, error)) from None


def _wrong_settings(owner: str, model: type[Connector], error: ValidationError) -> list[Mistake]:
    mistakes = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            known = (name for name in model.model_fields if name not in Connector.model_fields)
            mistakes.append(Mistake(f"{owner}: unknown setting {key!r}", hint=did_you_mean(key, known)))
        else:
            reason = problem["msg"].removeprefix("Value error, ")
            mistakes.append(Mistake(": ".join(filter(None, [owner, key, reason]))))
    return mistakes
