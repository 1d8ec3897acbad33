"""Finds plugins by entry point, and loads each only when it is asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from avpath.errors import did_you_mean
from refold.errors import mistake
from refold.plugins.shortcuts import expect_users_code

Kind = Literal["processors", "connectors", "engines", "brokers"]
KINDS: tuple[Kind, ...] = ("processors", "connectors", "engines", "brokers")
_NOUNS = {"processors": "step", "connectors": "URL scheme", "engines": "engine", "brokers": "broker"}
_all_entry_points = cache(entry_points)


def installed(kind: str) -> dict[str, EntryPoint]:
    found = _all_entry_points().select(group=f"refold.{kind}")
    return {point.name: point for point in sorted(found, key=lambda point: point.name)}


@cache
def load(kind: Kind, name: str) -> Any:
    points = installed(kind)
    if name not in points:
        raise mistake(f"unknown {_NOUNS[kind]} {name!r}", hint=did_you_mean(name, points))
    if not points[name].module.startswith("refold."):
        expect_users_code()
    try:
        return points[name].load()
    except ImportError as error:
        raise mistake(f"the {_NOUNS[kind]} {name!r} cannot be loaded: {error}") from error
