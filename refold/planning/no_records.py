"""A source with no records shows no fields. It is given those that the pipeline names, as always null."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce

import pyarrow as pa
from msgspec.structs import replace

from avpath import types
from avpath.arrow.needs import EVERYTHING, Route
from avpath.errors import PathTypeError, UnknownFieldError
from refold.errors import Mistake, RunError
from refold.formats.memory import MemoryReader
from refold.planning.blame import node_of, settings_of, sources_of, text_of
from refold.planning.plan import Plan
from refold.planning.sources import OpenSource

_NO_FIELD = "\0"  # ends the route to an object that needs no field
_PATH = re.compile(r"(?:\.\w+)+")
_NAME = re.compile(r"""[\s.(|]*(?:(\w+)|(["'])((?:\\.|.)*?)\2)""")


def with_named_fields(plan: Plan) -> Plan:
    """The plan without the mistakes that only come of an empty source. Its schemas must be final."""
    if not plan.binding_mistakes:
        return plan
    empty = [node_id for node_id, source in plan.sources.items() if _is_empty(source)]
    while mended := next(_mended(plan, empty), None):
        plan = mended
    for index, found in enumerate(plan.binding_mistakes):
        for source_id in sources_of(found, plan.graph, empty)[:1]:
            file = next(iter(plan.sources[source_id].reader.inputs), "a source")
            hint = f"{file} has no records to show its fields; if that is the cause, declare its `schema`"
            if hint not in (found.hint or ""):
                plan.binding_mistakes[index] = replace(
                    found, hint="; ".join(filter(None, [found.hint, hint]))
                )
    return plan


def _is_empty(source: OpenSource) -> bool:
    """Records such as `{}` show no fields either."""
    if getattr(source.reader, "shows_fields", source.inferred.schema.names):
        return False
    with suppress(RunError):
        parts = (part for _, part in source.reader.read(source.inferred, EVERYTHING, small=True))
        return not any(part.batch.num_rows or part.unreadable for part in parts)
    return False


def _mended(plan: Plan, empty: Sequence[str]) -> Iterator[Plan]:
    """Plans in which an empty source has more fields, and so a mistake is gone."""
    for found in plan.binding_mistakes:
        for source_id in sources_of(found, plan.graph, empty):
            for routes in _guesses(plan, found, empty, source_id):
                if not _mends(plan, found, source_id, routes):
                    continue
                for route in routes:
                    fewer = [other for other in routes if other != route]
                    if fewer and _mends(plan, found, source_id, fewer):
                        routes = fewer
                yield _with_fields(plan, source_id, routes)


def _guesses(plan: Plan, found: Mistake, empty: Sequence[str], source_id: str) -> Iterator[list[Route]]:
    """First at the top. A step may also take the fields from an object or an element, as `merge` does."""
    choices = _names(plan, found, empty)
    for names in choices:
        yield [(name,) for name in names]
    if not choices or not (node := node_of(found, plan.graph)):
        return
    is_of_type = isinstance(found.cause, PathTypeError)  # the step itself may need an object
    known = plan.sources[source_id].inferred.schema
    spelled = _paths_up_to(plan, [node.id] if is_of_type else node.inputs)
    named = [route for route in spelled if route[0] in known.names]
    names = [_NO_FIELD] if is_of_type else choices[0]
    for route, _ in types.walk(types.root_field(_extended(known, named))):
        for holder in (route, (*route, "*")):
            yield [*named, *((*holder, name) for name in names)]


def _paths_up_to(plan: Plan, node_ids: Sequence[str]) -> list[Route]:
    text = " ".join(map(text_of, plan.graph.upstream(node_ids).values())).replace("?", "")
    return [tuple(path.split(".")[1:]) for path in dict.fromkeys(_PATH.findall(text))]


def _names(plan: Plan, found: Mistake, empty: Sequence[str]) -> list[list[str]]:
    if not isinstance(found.cause, UnknownFieldError):  # a query or a setting may name fields too
        return [list(dict.fromkeys(re.findall(r"\w+", settings_of(found, plan.graph))))]
    if not (named := _NAME.match(found.text or "", found.position)):
        return []
    name = named[1] or re.sub(r"""\\(["'\\])""", r"\1", named[3])
    # After a join or union, a name close to one of the other records' is more likely a slip.
    node = node_of(found, plan.graph)
    inputs = node.inputs if node and len(node.inputs) == 1 else ()
    known = [field.name for node_id in inputs for field in plan.schemas[node_id] if field.type != pa.null()]
    has_records = sources_of(found, plan.graph, [node_id for node_id in plan.sources if node_id not in empty])
    if has_records and get_close_matches(name, [one for one in known if not one.endswith(name)], cutoff=0.8):
        return []
    paths = (path for path in _PATH.finditer(found.text or "") if path.start() <= found.position < path.end())
    flat = [[path[0][1:].replace(".", "_")] for path in paths]  # `nest` may have cut it
    return [[name[start:]] for start in range(len(name) or 1)] + flat  # a join may have put a prefix first


def _mends(plan: Plan, found: Mistake, source_id: str, routes: Sequence[Route]) -> bool:
    def count(mistakes: Sequence[Mistake]) -> int:
        return sum(
            (other.at, other.position, type(other.cause)) == (found.at, found.position, type(found.cause))
            for other in mistakes
        )

    known = plan.sources[source_id].inferred.schema
    if _extended(known, routes) == known:
        return False
    tried = _with_fields(plan, source_id, routes)
    # A step that is no longer bound, because one before it now fails, has not been mended.
    return plan.schemas.keys() <= tried.schemas.keys() and count(tried.binding_mistakes) < count(
        plan.binding_mistakes
    )


def _extended(known: Iterable[pa.Field], routes: Sequence[Route]) -> pa.Schema:
    return pa.schema(reduce(_having, routes, pa.struct(known)))


def _having(kind: pa.DataType, route: Route) -> pa.DataType:
    """The type with a place at that route, where it has room for one."""
    if not route:
        return kind
    name, rest = route[0], route[1:]
    if name == "*" and (kind == pa.null() or pa.types.is_list(kind)):
        return pa.list_(_having(getattr(kind, "value_type", kind), rest))
    if name == "*" or not (kind == pa.null() or pa.types.is_struct(kind)):
        return kind
    fields = {field.name: field for field in getattr(kind, "fields", ())}
    if name != _NO_FIELD:
        field = fields.get(name, pa.field(name, pa.null()))
        fields[name] = field.with_type(_having(field.type, rest))
    return pa.struct(fields.values())


def _with_fields(plan: Plan, source_id: str, routes: Sequence[Route]) -> Plan:
    source = plan.sources[source_id]
    reader = MemoryReader(_extended(source.inferred.schema, routes).empty_table())
    reader.inputs = source.reader.inputs
    return Plan(plan.graph, {**plan.sources, source_id: OpenSource.sampled(reader)})
