"""Values as a type that the pipeline declares. Text is read and written, and no value is changed."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath import types
from avpath.arrow.columns import blaming, has_values, list_of, offsets_of, refuse, struct_like, to_mask
from avpath.arrow.printing import scalar_text
from avpath.arrow.shapes import may_be_lone
from avpath.arrow.wording import does_not_fit
from avpath.errors import BadValuesError
from avpath.functions.members import members_of
from avpath.unification.conversion import Convert, converter
from refold.formats.csv.declared import values_or_nulls
from refold.formats.csv.numbers import Notation


def exact_converter(source: pa.Field, target: pa.Field) -> Convert:
    """Like `converter`, and also between text and other scalars.

    It bridges shapes too: records and maps, and a lone item where an array is declared.
    """
    return converter(source, target, "", bridge)


def bridge(source: pa.Field, target: pa.Field, path: str) -> Convert | None:
    if types.is_record(source) and types.is_map(target):
        return converter(source, types.as_object(target), path, bridge)
    if types.is_map(source) and types.is_record(target):
        return _as_record(source, target, path)
    if types.is_array(target) and not types.is_array(source):
        return _as_array(source, target, path)
    if pa.types.is_nested(source.type) or pa.types.is_nested(target.type):
        return None
    if pa.types.is_string(target.type) and types.loose_type(target) == "uuid":
        return lambda array: _uuids(scalar_text(array, source), path)
    if all(pa.types.is_string(kind) or types.is_bytes(kind) for kind in (source.type, target.type)):
        return None
    if pa.types.is_string(target.type):
        from_text = converter(pa.field("", pa.string()), target, path)
        return lambda array: from_text(scalar_text(array, source))
    return partial(_read, field=target, path=path) if pa.types.is_string(source.type) else None


def _as_record(source: pa.Field, target: pa.Field, path: str) -> Convert:
    names = pa.array(target.type.names, pa.string())
    kind = pa.struct(types.member(source).with_name(name).with_nullable(True) for name in target.type.names)
    convert = converter(pa.field("", kind), target, path, bridge)

    def as_record(maps: pa.Array) -> pa.Array:
        members = members_of(maps)
        keys, values = members.values.flatten()
        places = pc.index_in(keys, names).fill_null(-1).to_numpy()
        with blaming(members.owners, f"{path}: "):
            refuse((places < 0) & to_mask(values.is_valid()), "the schema has no place for the key {}", keys)
        found = np.full((len(names) + 1, len(maps)), -1)
        found[places, members.owners] = np.arange(len(keys))
        children = [values.take(pa.array(rows, mask=rows < 0)) for rows in found[:-1]]
        return convert(struct_like(kind, children, maps))

    return as_record


def _as_array(source: pa.Field, target: pa.Field, path: str) -> Convert:
    convert = converter(source, types.member(target), f"{path}[*]", bridge)

    def as_array(items: pa.Array) -> pa.Array:
        if pa.types.is_string(items.type):
            is_json = to_mask(pc.match_substring_regex(items, r"(?s)^\s*\[.*\]\s*$"))
            with blaming(None, f"{path}: "):
                refuse(is_json, "{} may be one item or an array; `parse_json` reads it as an array", items)
        present = to_mask(items.is_valid())
        is_item = has_values(items) if may_be_lone(source) else present  # `{}` is no item
        return list_of(
            target.type, offsets_of(is_item.astype(np.int64)), convert(items).filter(is_item), present
        )

    return as_array


def _uuids(texts: pa.Array, path: str) -> pa.Array:
    is_other = pc.invert(pc.match_substring_regex(texts, f"^(?:{types.UUID.pattern})$", ignore_case=True))
    with blaming(None, f"{path}: "):
        refuse(to_mask(is_other), "{} is not a uuid", texts)
    return texts


def _read(texts: pa.Array, field: pa.Field, path: str) -> pa.Array:
    values = values_or_nulls(texts, field, Notation())
    if values.null_count > texts.null_count:
        rows = np.flatnonzero(to_mask(values.is_null()) & to_mask(texts.is_valid()))
        with blaming(None, f"{path}: "):
            raise BadValuesError(
                rows.tolist(), [does_not_fit(text, field) for text in texts.take(rows).to_pylist()]
            )
    return values
