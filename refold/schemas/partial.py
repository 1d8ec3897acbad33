"""A source's `types`: the types of some fields, at any depth, where the rest is inferred."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.arrow.needs import Route
from avpath.arrow.shapes import keyed_beside_array
from avpath.arrow.wording import dotted
from avpath.errors import Suggestion
from avpath.unification.merging import merge
from refold.base.limits import MAX_NESTING
from refold.errors import Mistake, PipelineError
from refold.schemas.declared import declared_schema

_STEP = re.compile(
    r'\.(?:(\w+)|("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"))|(\.?\[\*?\])|(\.\*)'
)
# Steps other than a field's name: into an array's elements, and into an object's values.
ELEMENTS, VALUES = 0, 1

Steps = tuple[str | int, ...]
Change = Callable[[pa.Field, pa.Field], pa.Field]  # of a field and its declared type


class Typed(Struct, frozen=True):
    """One entry of `types`."""

    key: str
    steps: Steps
    field: pa.Field

    @property
    def route(self) -> Route:
        """What must be read to check it."""
        named = self.steps[: self.steps.index(VALUES)] if VALUES in self.steps else self.steps
        return tuple(step for step in named if isinstance(step, str))

    def mistake(self, message: str, hint: str | None = None) -> PipelineError:
        return PipelineError([Mistake(message, ("types", self.key), hint, self.key)])


def parse_types(pairs: Mapping[str, Any]) -> list[Typed]:
    found: list[Typed] = []
    mistakes: list[Mistake] = []
    for key, value in pairs.items():
        try:
            new = Typed(key, tuple(_steps(key)), declared_schema({key: value}).field(0))
        except PipelineError as error:
            mistakes += (each.under("types") for each in error.mistakes)
            continue
        for old in found:
            if _overlap(new.steps, old.steps):
                mistakes += new.mistake(f"{old.key} already gives this a type", "keep one of them").mistakes
        found.append(new)
    if mistakes:
        raise PipelineError(mistakes)
    return found


def _overlap(*both: Steps) -> bool:
    keys = ([step for step in steps if step != ELEMENTS] for steps in both)
    return all(first == second or VALUES in (first, second) for first, second in zip(*keys, strict=False))


def _steps(key: str) -> Iterator[str | int]:
    at = count = 0
    while at < len(key) or not count:
        step = _STEP.match(key, at)
        if not step or count == MAX_NESTING or not (count or step[1] or step[2]):
            hint = "it has names, `[*]` and `.*`, as in .lines[*].price"
            if not key.startswith((".", "$", "[")):
                hint = Suggestion.of("." + key if _STEP.match("." + key) and " " not in key else dotted(key))
            raise PipelineError([Mistake("this is not the path of a field", (key,), hint, key, at)])
        yield ELEMENTS if step[3] else VALUES if step[4] else step[1] or json.loads(step[2])
        at, count = step.end(), count + 1


def with_types(schema: pa.Schema, declared: Sequence[Typed]) -> pa.Schema:
    """`schema` with those fields, whether it had them or not."""
    root = types.root_field(schema)
    for each in declared:
        try:
            root = _changed(root, each.steps, partial(_apply, lambda _, new: new, each.field), "", adds=True)
        except ValueError as error:
            raise each.mistake(str(error), "`refold schema FILE` shows the fields") from None
    return types.root_schema(root)


def with_changed(schema: pa.Schema, declared: Sequence[Typed], change: Change) -> pa.Schema:
    """`schema` with the `change` of each declared field that it has."""
    root = types.root_field(schema)
    for each in declared:
        root = _changed(root, each.steps, partial(_apply, change, each.field), "", adds=False)
    return types.root_schema(root)


def _apply(change: Change, declared: pa.Field, old: pa.Field) -> pa.Field:
    return change(old, declared)


def _changed(
    field: pa.Field, steps: Steps, make: Callable[[pa.Field], pa.Field], path: str, adds: bool
) -> pa.Field:
    if not steps:
        return make(field).with_name(field.name)
    step, rest = steps[0], steps[1:]
    if types.is_union(field):
        return _changed_union(field, steps, make, path, adds)
    if pa.types.is_null(field.type) and adds:
        empty = {ELEMENTS: pa.list_(pa.null()), VALUES: pa.map_(pa.string(), pa.null())}
        field = pa.field(field.name, pa.struct([]) if isinstance(step, str) else empty[step])
        field = types.as_object(field) if step == VALUES else field
    if types.is_array(field) or (types.is_map(field) and not isinstance(step, str)):
        # As in any path, a step that goes by name first opens arrays.
        inner = steps if types.is_array(field) and step != ELEMENTS else rest
        return types.with_member(field, _changed(types.member(field), inner, make, f"{path}[*]", adds))
    if step == ELEMENTS:  # a lone item, where an array of them is declared
        item = _changed(field, rest, make, path, adds)
        return pa.field(field.name, pa.list_(item.with_name("item"))) if adds else item
    if not types.is_record(field):
        if adds:
            raise ValueError(f"{path} is {types.describe(field)}, which has no named fields")
        return field
    children = list(field.type)
    if adds and isinstance(step, str) and step not in field.type.names:
        children.append(pa.field(step, pa.null()))
    changed = [
        _changed(child, rest, make, path + dotted(child.name), adds)
        if step in (VALUES, child.name)
        else child
        for child in children
    ]
    return types.retyped(field, pa.struct(changed))


def _changed_union(
    field: pa.Field, steps: Steps, make: Callable[[pa.Field], pa.Field], path: str, adds: bool
) -> pa.Field:
    """The path passes by branches with no fields. Lone items that become alike share a branch."""
    is_item = set(steps) == {ELEMENTS}
    keyed = keyed_beside_array(field) if steps[0] == ELEMENTS else None  # no lone item
    branches: dict[object, pa.Field] = {}
    for tag, old in enumerate(types.branches(field)):
        is_reached = is_item or pa.types.is_nested(old.type)
        new = _changed(old, steps[1:] if tag == keyed else steps, make, path, adds) if is_reached else old
        kind = "array" if types.is_array(new) and steps[0] == ELEMENTS else new.type
        branches[kind] = (
            merge([branches[kind], new]).with_name(branches[kind].name) if kind in branches else new
        )
    if len(branches) == 1:
        return branches.popitem()[1].with_name(field.name)
    return field.with_type(types.union_field(field.name, list(branches.values())).type)
