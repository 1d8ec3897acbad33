"""refold restructures nested records. Its names load on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from refold.errors import PipelineError, RefoldError, RunError

if TYPE_CHECKING:
    from refold.api import Pipeline, load
    from refold.selection import select

__all__ = ["Pipeline", "PipelineError", "RefoldError", "RunError", "load", "select"]
_HOMES = {"Pipeline": "refold.api", "load": "refold.api", "select": "refold.selection"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'refold' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
