"""A mask or a drop asks where it would miss values only because of how they are held or named."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow import shapes
from avpath.arrow.columns import Mask, to_mask
from avpath.arrow.wording import dotted, shown
from avpath.edits.operations import Targets, is_branch
from avpath.edits.path import parse_path, targets_of
from avpath.evaluation import strands
from avpath.evaluation.expression import Schema, Substitutions
from avpath.evaluation.selection import route_of, typed
from avpath.evaluation.strands import Place, Strand
from avpath.syntax import tree

# Not at the start, as in `_id`, nor between digits.
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])")


def sure_targets(path: str, schema: Schema, substitutions: Substitutions) -> Targets:
    targets = targets_of(path, schema, substitutions)
    for step, strand in targets.scope.usage.counted_overall:
        message = f"{typed(strand)} is not an array, so this would count across all of its values"
        hint = "leave out the position to change each; to count across them, put [*] before it"
        raise targets.scope.error(step, message, hint)
    for place, parts in targets.by_place.items():
        for end, tag in enumerate(place):
            if isinstance(tag, int):
                _check_not_keyed(place[:end], tag, targets)
        if len(place) > 1 and place[-1] is None and is_branch(place[:-1]):
            _check_no_strays(place[:-2], parts[0], targets)
    return targets


def _steps(path: tree.Node) -> list[tree.Node]:
    return list(tree.walk(path, past=tree.Predicate))


def _check_not_keyed(place: Place, tag: int, targets: Targets) -> None:
    union, steps = targets.stored(place), _steps(targets.node)
    keyed = shapes.keyed_beside_array(union)
    if keyed is None or any(isinstance(step, tree.Descent) for step in steps):
        return
    if tag != keyed or any(isinstance(step, tree.Wildcard | tree.Children | tree.Slice) for step in steps):
        field = dotted(*route_of(place))
        below = dotted(steps[-1].name) if isinstance(steps[-1], tree.Name) else ".*"
        message = f"{field} holds its items in arrays and in objects keyed by ids; this would miss some"
        raise targets.error(message, f"write {field}.{below}, which reaches both")


def _check_no_strays(place: Place, elements: Strand, targets: Targets) -> None:
    """A lone number beside arrays of texts acts as null, though it may well be one of the items."""
    union = targets.stored(place)
    if not shapes.has_array(union) or any(map(shapes.has_fields, shapes.leaves(union))):
        return
    for tag, branch in enumerate(types.branches(union)):
        if not shapes.is_listed(branch, [union]) and (*place, tag) not in targets.by_place:
            message = f"{elements} leaves out the lone {types.describe(branch)} values of that field"
            raise targets.error(message, "name the field without brackets, or update it to string(.) first")


def check_namesakes(targets: Targets, paths: Iterable[str], is_drop: bool) -> None:
    """Asks about `Email`, `e-mail` or `email_2` beside `.email`, unless one of the step's `paths` names it.

    One of two spellings is often dropped on purpose, so then only a record that has just the other is bad.
    """
    steps = (step for path in paths for step in _steps(parse_path(path)))
    named = {step.name for step in steps if isinstance(step, tree.Name | tree.Descent)}
    last = _steps(targets.node)[-1]
    for step, name, record in targets.scope.usage.searched:
        if pattern := _flat_spelling(step, name, last, targets):
            _check_flat_keys(step, record, pattern, named, targets)
        names = record.field.type.names if types.is_record(record.field) else []
        is_last = step is last or (*(record.place or ()), name) in targets.by_place
        for index, other in enumerate(names):
            is_repeat = is_last and name in names and other == f"{name}_2"
            if other in named or not (is_repeat or _plain(other) == _plain(name)):
                continue
            namesake = strands.child(record, index)
            if not is_last and not pa.types.is_nested(namesake.field.type):
                continue
            message = f"{namesake} may be the same field as {dotted(name)}, and would stay as it is"
            hint = f"give it a path in this step too, or write .({shown(name)}) for that name alone"
            if is_repeat or not is_drop:
                raise targets.scope.error(step, message, hint)
            targets.scope.need(namesake)
            targets.refuse(strands.child(_lacking(record, name), index), f"{message}; {hint}")


def _flat_spelling(step: tree.Node, name: str, last: tree.Node, targets: Targets) -> str | None:
    """A regex for the keys that spell out, with dots, the path from `step` on or a field below its end."""
    has_insides = not all(shapes.is_scalar(strand.field) for strand in targets.strands)
    start = r"(^|\.)" if isinstance(step, tree.Descent) else "^"
    further = r"(\[\d*\])?\."
    ending = f"($|{further}.)" if has_insides else "$"
    if step is last:
        flat = [rf"\.{re.escape(name)}$"] if isinstance(step, tree.Descent) else []
        return "|".join([*flat, f"{start}{re.escape(name)}{further}."] if has_insides else flat) or None
    final = re.escape(getattr(last, "name", None) or "") or ".+"
    return rf"{start}{re.escape(name)}{further}(.*\.)?{final}{ending}"


def _check_flat_keys(
    step: tree.Node, holder: Strand, pattern: str, named: Collection[str | None], targets: Targets
) -> None:
    """Some producers write `{"user": {"email": ...}}` as `{"user.email": ...}`."""

    def are_flat(keys: pa.Array) -> Mask:
        others = pc.invert(pc.is_in(keys, pa.array(named, pa.string())))
        return to_mask(pc.and_(pc.match_substring_regex(keys, pattern), others))

    message = f"may be a flat spelling of {targets.scope.text}, and would stay as it is"
    hint = "give it a path in this step too"
    if types.is_map(holder.field):
        targets.refuse(strands.map_values(holder, are_flat), f"a key with dots in {holder} {message}; {hint}")
        return
    for index in np.flatnonzero(are_flat(pa.array(holder.field.type.names, pa.string()))).tolist():
        hint += ', or `nest: {separator: "."}` first'
        raise targets.scope.error(step, f"{strands.child(holder, index)} {message}", hint)


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name.strip()).casefold()


def _lacking(record: Strand, name: str) -> Strand:
    if name not in record.field.type.names:
        return record
    return record.then(lambda items, _: items.where(~items.view.child(name).not_null()))
