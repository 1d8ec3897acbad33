"""The steps that go by name: `.name`, `.*`, key lists and `..`."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath import types
from avpath.arrow import columns, shapes
from avpath.arrow.columns import Mask
from avpath.arrow.wording import dotted, field_label
from avpath.errors import PathError, Suggestion, UnknownFieldError, did_you_mean
from avpath.evaluation import strands
from avpath.evaluation.selection import Scope, Selection, is_mixed, item_type, typed, unmixed
from avpath.evaluation.strands import Strand
from avpath.syntax import tree


def name(step: tree.Name, selection: Selection, scope: Scope) -> Selection:
    parts = selection.strands
    if len(parts) > 1 and not all(step.name in _field_names(strand.field) for strand in parts):
        scope.need(*parts)
        if selection.many and is_mixed(parts):
            return _many(_where_present(step, parts, scope), selection)
        parts = unmixed(selection, scope, step)
    opened = [leaf for strand in parts for leaf in _opened(strand)]
    found = [result for strand in opened for result in _named(step, strand, scope)]
    return Selection(found, selection.many or opened != list(parts))


def _where_present(step: tree.Name, parts: Sequence[Strand], scope: Scope) -> list[Strand]:
    """A mixed selection drops the members that have no such field."""
    found = []
    for leaf in (leaf for strand in parts for leaf in _opened(strand)):
        if step.name in _field_names(leaf.field) or strands.peer_fields(leaf, step.name):
            found += _named(step, leaf, scope)
        else:
            found += [strands.keyed(each, step.name) for each in strands.options(leaf, types.is_object)]
    if not found and not step.is_optional:
        known = (known for strand in parts for known in _field_names(strand.field))
        raise _unknown(step, step.name, "none of the selected values has a field", known, scope)
    return found


def _opened(strand: Strand) -> list[Strand]:
    if not strands.has_elements(strand) or strands.is_object_or_empty(strand):
        return [strand]
    return [leaf for member in strands.opened(strand) for leaf in _opened(member)]


def _field_names(field: pa.Field) -> list[str]:
    """Those that `.name` can reach."""
    if types.is_array(field):
        return _field_names(types.member(field))
    if not types.is_union(field):
        return list(field.type.names) if types.is_record(field) else []
    hidden = shapes.strays(field) if shapes.has_array(field) else []
    return [
        known for branch in types.branches(field) if branch not in hidden for known in _field_names(branch)
    ]


def _named(step: tree.Name, strand: Strand, scope: Scope) -> list[Strand]:
    field = strand.field
    if types.is_record(field) and not step.is_key:
        scope.search(step, step.name, strand)
    if types.is_record(field) and (index := field.type.get_field_index(step.name)) >= 0:
        return [strands.child(strand, index)]
    if types.is_map(field):
        return [strands.lookup(strand, step.name)]
    if types.is_union(field):
        holders = strands.branches(strand, lambda b: step.name in _field_names(b) or types.is_object(b))
        holders = holders or strands.branches(strand, types.is_map)
        if found := [result for holder in holders for result in _named(step, holder, scope)]:
            item_type(found, scope, step)
            return found
    if not pa.types.is_null(field.type) and not _is_elsewhere(step.name, strand):
        holder = _containers(strand, step, scope)[0]
        if not step.is_optional:
            raise _unknown(step, step.name, f"{strand} has no field", _field_names(field), scope)
        scope.await_field(strand, step.name)
        strand = holder.down(step.name, field, dotted(step.name), lambda items, _: items)
        if not scope.in_braces:
            scope.usage.missing.append(strand)
    return [replace(strands.absent(strand, pa.field(step.name, pa.null())), peers=())]


def _is_elsewhere(name: str, strand: Strand) -> bool:
    """Whether the same items may have that field in another shape."""
    leaves = (leaf for peer in strand.peers for leaf in shapes.leaves(peer))
    return bool(strands.peer_fields(strand, name)) or any(map(types.is_map, leaves))


def _unknown(step: tree.Node, missing: str, lead: str, known: Iterable[str], scope: Scope) -> PathError:
    written = [dotted(each) for each in dict.fromkeys(known)]
    hint = did_you_mean(dotted(missing), written)
    if not scope.record.type.num_fields:
        hint = "it has none at all; to run on an input that may be empty, declare the source's `schema`"
    elif outer := _further_out(missing, hint, scope):
        hint = Suggestion.of(outer)
    elif not scope.is_jsonpath and not isinstance(hint, Suggestion):
        mark = f"write {dotted(missing)}? if it may be missing"
        hint = f"{hint}; or {mark}" if hint else mark
    return scope.error(step, f"{lead} {field_label(missing)}", hint, UnknownFieldError)


def _further_out(name: str, hint: str | None, scope: Scope) -> str | None:
    """The path to a field that the item lacks, and that a named item or the record has."""
    if scope.is_jsonpath or scope.subject.place == () or isinstance(hint, Suggestion):
        return None
    holders = {f"${item}": scope.named[item].field for item in reversed(scope.item_names())}
    having = (start for start, field in {**holders, "^": scope.record}.items() if name in _field_names(field))
    return next((start + dotted(name) for start in having), None)


def _containers(strand: Strand, step: tree.Node, scope: Scope) -> list[Strand]:
    """The records and maps that a step looks into; a type error if there are none."""
    if pa.types.is_null(strand.field.type):
        return [strands.absent(strand, strand.field.with_type(pa.map_(pa.string(), pa.null())))]
    found = strands.options(strand, shapes.has_fields)
    if not found:
        is_subject = strand.place == scope.subject.place
        hint = "here . is that value itself; the record's fields start with ^." if is_subject else None
        if is_subject and scope.is_jsonpath:
            hint = "a filter tests each of an object's values; avpath's .a{.x == 1} tests the object itself"
        raise scope.error(step, f"{typed(strand)} has no fields", hint)
    return found


def _holders(step: tree.Node, selection: Selection, scope: Scope) -> list[Strand]:
    parts = unmixed(selection, scope, step)
    leaves = [leaf for strand in parts for leaf in _opened(strand)]
    if holders := [holder for leaf in leaves for holder in strands.options(leaf, shapes.has_fields)]:
        return holders + [
            holder for leaf in leaves if leaf.is_check for holder in _containers(leaf, step, scope)
        ]
    return [holder for leaf in leaves for holder in _containers(leaf, step, scope)]


def _fields(record: Strand, indexes: Iterable[int]) -> list[Strand]:
    return [strands.ranked(strands.child(record, index), index) for index in indexes]


def _many(found: Sequence[Strand], source: Selection) -> Selection:
    """A selection always has a strand, to carry its type."""
    nothing = strands.absent(source.strands[0], pa.field("", pa.null()))
    return Selection(found or [strands.elements(strands.null_as_array(nothing))], many=True)


def wildcard(step: tree.Node, selection: Selection, scope: Scope) -> Selection:
    found = []
    for holder in _holders(step, selection, scope):
        scope.need(holder)
        if types.is_map(holder.field):
            found.append(strands.map_values(holder))
        else:
            found += _fields(holder, range(holder.field.type.num_fields))
    return _many(found, selection)


def keys(step: tree.Keys, selection: Selection, scope: Scope) -> Selection:
    def wanted(candidates: pa.Array) -> Mask:
        return columns.to_mask(_matching(step.keys, candidates))

    holders = _holders(step, selection, scope)
    if any(isinstance(key, tree.Pattern) for key in step.keys):
        scope.need(*holders)
    if not any(types.is_map(holder.field) for holder in holders):
        _check_keys(step, holders, scope)
    found = []
    for holder in holders:
        if types.is_map(holder.field):
            found.append(strands.map_values(holder, wanted))
        else:
            matches = wanted(pa.array(holder.field.type.names, pa.string()))
            found += _fields(holder, matches.nonzero()[0].tolist())
    return _many(found, selection)


def _matching(wanted: Sequence[tree.Name | tree.Pattern], candidates: pa.Array) -> pa.Array:
    exact = [key.name for key in wanted if isinstance(key, tree.Name)]
    matches = pc.is_in(candidates, pa.array(exact, pa.string()))
    for key in wanted:
        if isinstance(key, tree.Pattern):
            matches = pc.or_(matches, pc.match_substring_regex(candidates, key.regex))
    return matches


def _check_keys(step: tree.Keys, records: Sequence[Strand], scope: Scope) -> None:
    known = [known for record in records for known in record.field.type.names]
    for key in step.keys:
        if _matching([key], pa.array(known, pa.string())).true_count:
            continue
        if isinstance(key, tree.Name):
            raise _unknown(key, key.name, f"{records[0]} has no field", known, scope)
        message = f'no field of {records[0]} matches ~"{key.written}"'
        raise scope.error(key, message, "the regex must match the whole name", UnknownFieldError)


def descent(step: tree.Descent, selection: Selection, scope: Scope) -> Selection:
    parts = unmixed(selection, scope, step) if step.name is None else selection.strands
    scope.need(*parts)
    if not any(_is_unknown(strand.field) or not shapes.is_scalar(strand.field) for strand in parts):
        raise scope.error(step, f"{typed(parts[0])} has nothing below it")
    found: list[Strand] = []
    known: list[str] = []
    for top in parts:
        for strand in walk(top):
            scope.spend(1, step)
            if step.name is None:
                found += (
                    [replace(strand, peers=())]
                    if strand is not top and shapes.is_scalar(strand.field)
                    else []
                )
            elif types.is_object(strand.field):
                scope.search(step, step.name, strand)
                found.append(strands.keyed(strand, step.name))
            elif types.is_record(strand.field):
                known += strand.field.type.names
                scope.search(step, step.name, strand)
                if (index := strand.field.type.get_field_index(step.name)) >= 0:
                    found.append(strands.ranked(strands.child(strands.not_null(strand), index), -1))
    may_be_missing = step.is_optional or all(_is_unknown(strand.field) for strand in parts)
    if step.name is not None and not found and not may_be_missing:
        raise _unknown(step, step.name, f"nothing below {parts[0]} has a field", known, scope)
    return _many(found, selection)


def _is_unknown(field: pa.Field) -> bool:
    """Whether the data had only nulls or empty arrays here."""
    return bool(pa.types.is_null(types.element(field).type))


def walk(top: Strand) -> Iterator[Strand]:
    """`top` and everything below it, depth first."""
    pending = [top]
    while pending:
        strand = pending.pop()
        yield strand
        pending += reversed(_directly_below(strand))


def _directly_below(strand: Strand) -> list[Strand]:
    field = strand.field
    if shapes.is_scalar(field):
        return []
    if shapes.differs_in_shape_only(field):
        return strands.opened(strand)
    if types.is_union(field):
        return [part for part in strands.split_union(strand) if not pa.types.is_null(part.field.type)]
    if types.is_record(field):
        return _fields(strands.not_null(strand), range(field.type.num_fields))
    return [strands.elements(strand) if types.is_array(field) else strands.map_values(strand)]
