"""The key by which a run knows that it is the retry of one that was stopped."""

import hashlib
import json
from typing import Any

from msgspec import structs
from pydantic import BaseModel

from refold.commit.retrying import members_of
from refold.planning.plan import Plan
from refold.plugins.connector import UNKNOWN_TIME
from refold.plugins.sink import Table
from refold.plugins.source import Input
from refold.storage.location import WEB_SCHEMES, File

# Local input up to this size is known by its content, so it may be fetched again before the retry.
_DIGESTED_BYTES = 32 << 20


def retry_key(plan: Plan) -> str | None:
    """Equal for the same settings, parameters and inputs. None if running twice adds nothing twice."""
    graph = plan.graph
    incremental = {node.id for node in graph.incremental_sources()}
    targets = [node for node in graph.targets if incremental.isdisjoint(graph.upstream([node.id]))]
    places = members_of(plan.destinations.get(node.id) for node in targets)
    has_table = any(isinstance(each, Table) and not each.takes_repeats for each in places)
    if not has_table and not any(node.target.given_mode in ("append", "create") for node in targets):
        return None
    nodes = graph.upstream(node.id for node in targets)
    files = [file for name in nodes if name in plan.sources for file in plan.sources[name].reader.inputs]
    is_small = sum(file.size for file in files) <= _DIGESTED_BYTES
    inputs = [(str(file).removeprefix(str(graph.folder)), _version(file, is_small)) for file in files]
    settings = [graph.name, graph.parameters.texts, [structs.asdict(node) for node in nodes.values()]]
    settings += graph.unwritten_settings()
    if any(file.stamp is None for file in files):  # a database does not tell of changes, so the day must
        settings.append(str(graph.as_of))
    return hashlib.sha256(json.dumps([_plain(settings), inputs]).encode()).hexdigest()[:32]


def _version(file: Input, is_small: bool) -> str:
    if not isinstance(file, File):
        return f"{file.size} {file.stamp}"
    location = file.location
    by_content = file.size and (file.modified == UNKNOWN_TIME or (is_small and location.is_local))
    is_web = location.connector.scheme in WEB_SCHEMES  # a second look would fetch it again
    return file.digest() if by_content and (is_web or location.stat()) else f"{file.size} {file.modified}"


def _plain(value: Any) -> Any:
    """Text that is the same in every process, which the `repr` of a function or a set is not."""
    if isinstance(value, BaseModel | dict):
        return [(str(key), _plain(item)) for key, item in dict(value).items()]
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else repr(value)
