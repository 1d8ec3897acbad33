"""Taking nested Arrow arrays apart and putting them together, without copying values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath.arrow.wording import shown
from avpath.errors import BadValuesError
from avpath.kernels import BreakEven

Indexes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_break_even = BreakEven(1_000_000, least_at_once=2000)


def is_bulk(elements: int) -> bool:
    """Whether to work on them with the kernels of `bulk` and `gathering`."""
    return _break_even.is_reached(elements)


def validity(array: pa.Array) -> Mask | None:
    """Which values are not null; None if all of them."""
    return to_mask(array.is_valid()) if array.null_count else None


def has_values(records: pa.Array) -> Mask:
    """Which records have a field that is not null."""
    found = np.zeros(len(records), bool)
    for child in records.flatten():
        found |= to_mask(child.is_valid())
    return found


def to_mask(booleans: pa.Array) -> Mask:
    """Null counts as false."""
    if len(booleans) == 0:
        return np.zeros(0, bool)
    if booleans.null_count:
        booleans = booleans.fill_null(False)
    bits = np.frombuffer(booleans.buffers()[1], np.uint8)[booleans.offset // 8 :]
    skipped = booleans.offset % 8
    return np.unpackbits(bits, count=skipped + len(booleans), bitorder="little")[skipped:].view(bool)


def from_mask(mask: Mask) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, _packed(mask)])


def bitmap(present: Mask | None) -> pa.Buffer | None:
    """Arrow's validity buffer, which an array without nulls does not need."""
    return None if present is None or present.all() else _packed(present)


def _packed(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """None stands for all true."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def take(array: pa.Array, indexes: Indexes, present: Mask | None = None) -> pa.Array:
    """The values at `indexes`, and null where not `present`."""
    # The kernel unpacks all of the validity bits, which does not pay for a few values of a long array.
    is_many_texts = pa.types.is_string(array.type) and len(array) <= 16 * len(indexes)
    if is_many_texts and is_bulk(len(indexes)) and (taken := take_texts(array, indexes, present)) is not None:
        return taken
    buffers = [bitmap(present), pa.py_buffer(np.ascontiguousarray(indexes))]
    return array.take(pa.Array.from_buffers(pa.from_numpy_dtype(indexes.dtype), len(indexes), buffers))


def take_texts(texts: pa.Array, indexes: Indexes, present: Mask | None) -> pa.Array | None:
    """None leaves it to Arrow to word the error."""
    from avpath.kernels.gathering import text_buffers

    wanted = np.ones(len(indexes), np.uint8) if present is None else present.astype(np.uint8)
    if (valid := validity(texts)) is not None:
        present = both(present, valid.take(indexes, mode="clip"))
    wanted += True if present is None else present
    buffers = text_buffers(*text_parts(texts), indexes, wanted)
    return buffers and pa.Array.from_buffers(texts.type, len(indexes), [bitmap(present), *buffers])


def text_parts(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The bytes of the characters and those of the offsets, as kernels take them."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8), stored_offsets(texts).view(np.uint8)


def only_where(array: pa.Array, present: Mask | None) -> pa.Array:
    """`array` with nulls where not `present`."""
    if present is None or present.all():
        return array
    return struct_of(pa.struct([("", array.type)]), [array], len(array), present).flatten()[0]


def scatter(parts: Sequence[tuple[Indexes, pa.Array]], length: int, rest: pa.Array | None = None) -> pa.Array:
    """Each part's values at its positions; elsewhere the values of `rest`, or null."""
    arrays = [] if rest is None else [rest]
    sources = np.full(length, -1) if rest is None else np.arange(length)
    start = 0 if rest is None else length
    for positions, values in parts:
        sources[positions] = np.arange(start, start + len(values))
        start += len(values)
        arrays.append(values)
    joined = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
    return take(joined, sources, sources >= 0)


def stored_offsets(array: pa.Array) -> NDArray[np.int32]:
    """Where each text, bytes, list or map starts, and where the last one ends."""
    if len(array) == 0:  # it may have no buffer
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)


def spans(array: pa.Array) -> tuple[Indexes, pa.Array]:
    """The offsets, from 0, of an array of lists or maps, and the elements or entries that they span."""
    offsets = stored_offsets(array)
    first, last = int(offsets[0]), int(offsets[-1])
    return offsets - first if first else offsets, array.values[first:last]


def members(array: pa.Array) -> tuple[Indexes, pa.Array]:
    """Like `spans`, without what the null lists or maps span."""
    offsets, inner = spans(array)
    if (present := validity(array)) is None or (counts := np.diff(offsets) * present).sum() == len(inner):
        return offsets, inner
    return offsets_of(counts).astype(np.int32), take(inner, ranges(offsets[:-1], counts)[1])


def text_bytes(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The bytes of all the texts, and the offsets at which each starts, from 0."""
    offsets = stored_offsets(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def from_text_bytes(data: NDArray[np.uint8] | bytes, offsets: Indexes, valid: Mask | None) -> pa.StringArray:
    if offsets[-1] > np.iinfo(np.int32).max:
        raise pa.ArrowCapacityError("the texts of one batch exceed 2 GB")
    buffers = [bitmap(valid), pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def all_ascii(data: NDArray[np.uint8]) -> bool:
    """Several times as quick as `is_utf8`."""
    return bool(data.max(initial=0) < 0x80)


def is_utf8(data: NDArray[np.uint8]) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def is_text(texts: pa.Array) -> bool:
    """A quick look at whether they are all UTF-8. False leaves it to Arrow to validate each."""
    data, offsets = text_bytes(texts)
    if all_ascii(data):
        return True
    if not is_bulk(len(texts)):
        return False
    from avpath.kernels.utf8 import are_texts

    return are_texts(data, offsets)


def is_ascii(text: pa.Array) -> bool:
    return all_ascii(text_bytes(text)[0])


def offsets_of(counts: Indexes | Mask) -> Indexes:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(counts: Indexes) -> Indexes:
    """For runs of these lengths, the run that each member is in."""
    if is_bulk(len(counts)):
        from avpath.kernels import gathering

        return gathering.owners(counts)
    return np.repeat(np.arange(len(counts)), counts)


def ranges(starts: Indexes, counts: Indexes) -> tuple[Indexes, Indexes]:
    """For runs with these starts and lengths: the run that each member is in, and its position."""
    runs = owners(counts)
    return runs, np.arange(len(runs)) + (starts - offsets_of(counts)[:-1])[runs]


def list_of(kind: pa.DataType, offsets: Indexes, members: pa.Array, present: Mask | None = None) -> pa.Array:
    """Lists of elements, or maps of entries."""
    buffers = [bitmap(present), pa.py_buffer(np.ascontiguousarray(offsets, np.int32))]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[members])


def keeping(array: pa.Array, kept: Mask) -> pa.Array:
    """Lists or maps with only some of the members that they span."""
    offsets, old = spans(array)
    return list_of(array.type, offsets_of(kept)[offsets], old.filter(from_mask(kept)), validity(array))


def struct_of(
    kind: pa.DataType, children: Sequence[pa.Array], length: int, present: Mask | None = None
) -> pa.Array:
    return pa.Array.from_buffers(kind, length, [bitmap(present)], children=list(children))


def struct_like(kind: pa.DataType, children: Sequence[pa.Array], like: pa.Array) -> pa.Array:
    """Structs of `children`, as many as `like` has values, and null where those are."""
    return struct_of(kind, children, len(like), validity(like))


def to_batch(records: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(records).replace_schema_metadata(schema.metadata)


def record_batch(schema: pa.Schema, columns: Sequence[pa.Array], rows: int) -> pa.RecordBatch:
    """Unlike `pa.record_batch`, this keeps the number of rows when there are no columns."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns), schema=schema)
    return to_batch(struct_of(pa.struct([]), [], rows), schema)


def entries_of(kind: pa.DataType, keys: pa.Array, values: pa.Array) -> pa.Array:
    """The entries of maps of that type."""
    return struct_of(kind.field(0).type, [keys, values], len(keys))


def union_of(
    kind: pa.DataType, tags: Indexes, branches: Sequence[pa.Array], present: Mask | None
) -> pa.Array:
    return struct_of(kind, [pa.array(tags.astype(np.int16)), *branches], len(tags), present)


def map_members(
    array: pa.Array, kind: pa.DataType, change: Callable[[pa.Array, Indexes], pa.Array]
) -> pa.Array:
    """Lists or maps of type `kind`, whose members `change` makes from the old ones and the row of each.

    What a null list spans is left out. Bad members are reported by their rows.
    """
    offsets, old = members(array)
    rows = owners(np.diff(offsets))
    with blaming(rows):
        if pa.types.is_map(kind):
            changed = entries_of(kind, old.field(0), change(old.field(1), rows))
        else:
            changed = change(old, rows)
    return list_of(kind, offsets, changed, validity(array))


@contextmanager
def blaming(rows: Indexes | None, prefix: str = "") -> Iterator[None]:
    """Reports the bad values found in the block by the `rows` that own them (None: as they are)."""
    try:
        yield
    except BadValuesError as error:
        blamed = np.asarray(error.rows) if rows is None else rows[np.asarray(error.rows)]
        distinct, firsts = np.unique(blamed, return_index=True)
        raise BadValuesError(distinct.tolist(), [prefix + error.reasons[at] for at in firsts]) from None


def without_bad_rows(
    change: Callable[[pa.RecordBatch], pa.RecordBatch], batch: pa.RecordBatch, reasons: dict[int, str]
) -> tuple[pa.RecordBatch, NDArray[np.int64] | None]:
    """`change` of the rows not in `reasons`, which gains those it refuses; and the rows, unless all."""
    while True:
        rows = np.delete(np.arange(len(batch)), list(reasons)) if reasons else None
        try:
            return change(batch if rows is None else batch.take(rows)), rows
        except BadValuesError as error:
            refused = error.rows if rows is None else rows[list(error.rows)].tolist()
            reasons.update(zip(refused, error.reasons, strict=True))


def refuse(bad: Mask, reason: str, *arrays: pa.Array) -> None:
    """Raises for the `bad` rows, if any, with their values in the gaps of `reason`."""
    rows = np.flatnonzero(bad)
    if len(rows):
        gaps = [map(shown, take(array, rows).to_pylist()) for array in arrays]
        raise BadValuesError(rows.tolist(), list(map(reason.format, *gaps)) if gaps else [reason] * len(rows))
