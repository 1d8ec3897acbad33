"""`incremental: .updated_at`: a run takes the records between two positions of a cursor.

The new position is found first, so that the run takes the same records however often they are read, and a
record that arrives meanwhile waits for the next.
"""

import hashlib
import json
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from avpath import types
from avpath.arrow import holdings
from avpath.arrow.columns import without_bad_rows
from avpath.arrow.keys import ordered_key
from avpath.arrow.needs import EVERYTHING, Needs, prune
from avpath.arrow.printing import json_text, scalar_text
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from avpath.functions import readings
from refold.errors import RunError, mistake
from refold.pipeline.model import SourceKeys
from refold.planning.cursors import bind_cursor
from refold.planning.origins import with_origins
from refold.planning.sources import with_text_declared
from refold.plugins.format import Decoded, Inferred, Wrapping
from refold.plugins.source import FAST_LANE_BYTES, SourceReader, SourceSplit
from refold.relational.batches import Numbers, flags
from refold.runs.ledger import Position
from refold.schemas.conforming import conformer

_HELD_BYTES = 16 << 20


class Window(Wrapping[Decoded], SourceReader[Decoded]):
    """The records after `low`, up to `high`. Set that before it is read, as to what `latest` finds."""

    _reader: SourceReader[Any]

    def __init__(
        self,
        reader: SourceReader[Any],
        source: SourceKeys,
        parameters: Mapping[str, Any],
        low: Position | None,
    ) -> None:
        self.low = self.high = low
        self._text, self._parameters = str(source.incremental), dict(parameters)
        self._reader = reader.since(low.route, _scalar(low)) if low and low.route else reader
        self.inputs = self._reader.inputs
        self._inferred = self._reader.infer(full=True)
        self._holding = holdings.TEXT
        if self._inferred.schema.names and source.declared is None:
            self._judge_text(with_text_declared(with_origins(self._inferred.schema, "cursor"), source))

    def latest(self) -> Position | None:
        """Where the records end now."""
        if not self._inferred.schema.names:
            return self.low
        cursor, value = self._cursor(), self.low.value if self.low else None
        top = cursor.key_of(self.low)
        held, ties = list[pa.RecordBatch](), Counter[str]()
        for batch in self._batches(EVERYTHING):
            values, keys, rows, _ = cursor.of(batch)
            if not len(rows):
                continue
            greatest = pc.max(keys)
            if top is None or greatest.as_py() > top.as_py():
                value = scalar_text(values.slice(pc.index(keys, greatest).as_py(), 1), cursor.field)[
                    0
                ].as_py()
                top, held, ties = greatest, [], Counter()
            if greatest == top:
                held.append(batch.take(rows[flags(pc.equal(keys, top))]))
            if sum(each.nbytes for each in held) > _HELD_BYTES or len(held) > 100:
                ties.update(_digests(held))
                held = []
        ties.update(_digests(held))
        if value is None:
            return None
        if self.low and value == self.low.value:
            if ties <= (known := Counter(self.low.ties)):
                return self.low
            ties |= known
        return self._position(value, ties, cursor.field.type)

    @property
    def work_size(self) -> int:
        return self._reader.work_size

    def infer(self, full: bool) -> Inferred:
        return self._inferred

    def unchanged(self) -> AbstractContextManager[None]:
        return self._reader.unchanged()

    def _around(self, reader: SourceReader[Any]) -> Self:
        other = super()._around(reader)
        other._inferred = reader.infer(full=True)
        return other

    def joined(self, chunks: Sequence[Decoded]) -> None:
        """Its chunks are decoded already."""

    def splits(self, needs: Needs, size: int | None = None) -> Iterator[SourceSplit]:
        """Records that are equal in every field are counted, so an input is cut only for a cluster."""
        splits = self._reader.splits(EVERYTHING, size) if self._inferred.schema.names else ()
        for _, group in groupby(splits, lambda split: object() if size else split.input_index):
            own = list(group)
            yield SourceSplit(own[0].input_index, sum(split.size for split in own), own)

    def chunks(self, split: SourceSplit, needs: Needs, small: bool = False) -> Iterator[Decoded]:
        cursor, decode = self._compiled
        low, high = cursor.key_of(self.low), cursor.key_of(self.high)
        taken, due = (Counter(each.ties if each else ()) for each in (self.low, self.high))
        for chunk in (chunk for own in split.detail for chunk in self._reader.chunks(own, EVERYTHING, small)):
            decoded = decode(chunk)
            batch = decoded.batch
            _, keys, rows, reasons = cursor.of(batch)
            keep = np.zeros(len(rows), np.bool_)
            if high is not None and len(rows):
                keep |= flags(pc.less_equal(keys, high))
                ends = np.flatnonzero(flags(pc.equal(keys, high)))
                keep[ends] &= _among(due, batch.take(rows[ends]))
            if low is not None and len(rows):
                keep &= flags(pc.greater_equal(keys, low))
                ends = np.flatnonzero(flags(pc.equal(keys, low)))
                keep[ends] &= ~_among(taken, batch.take(rows[ends]))
            texts = _texts(batch.take(pa.array(list(reasons), pa.int64())), omit_nulls=False)
            yield replace(
                decoded,
                batch=batch if len(batch) == keep.sum() else batch.take(rows[keep]),
                positions=decoded.places[rows[keep]],
                unreadable=decoded.unreadable_with(reasons, texts),
            )

    def decoded_size(self, chunk: Decoded) -> int:
        return int(chunk.batch.nbytes)

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[Decoded], Decoded]:
        conform = conformer(inferred.schema, prune(inferred.schema, needs))
        return lambda decoded: replace(decoded, batch=conform(decoded.batch))

    @cached_property
    def _compiled(self) -> tuple["_Cursor", Callable[[Any], Decoded]]:
        """Once for all splits: an API may have thousands of pages."""
        return self._cursor(), self._reader.decoder(self._inferred, EVERYTHING, self._is_large)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or another process, compiles its own."""
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @property
    def _is_large(self) -> bool:
        return self.work_size >= FAST_LANE_BYTES

    def _batches(self, needs: Needs) -> Iterator[pa.RecordBatch]:
        return (decoded.batch for _, decoded in self._reader.read(self._inferred, needs, self._is_large))

    def _cursor(self) -> "_Cursor":
        return _Cursor(self._text, self._inferred.schema, self._parameters, self._holding)

    def _position(self, value: str, ties: Counter[str], kind: pa.DataType) -> Position:
        routes = (route for route, _ in types.walk(types.root_field(self._inferred.schema)))
        return Position(
            value=value,
            type=b64encode(pa.schema([("", kind)]).serialize()).decode(),
            route=next((route for route in routes if "".join(map(dotted, route)) == self._text.strip()), ()),
            ties=sorted(ties.elements()),
            turn=self.low.turn + 1 if self.low else 1,
        )

    def _judge_text(self, schema: pa.Schema) -> None:
        """With the last position's value, which may have fewer digits or another offset."""
        from avpath.functions.tallies import Tally

        marked = bind_cursor(self._text, schema, self._parameters)
        needs, tally = marked.needs, Tally()
        cursor = _Cursor(self._text, prune(self._inferred.schema, needs), self._parameters, holdings.TEXT)

        def answer(origins: frozenset[str]) -> holdings.Holding:
            if not origins:
                return holdings.TEXT
            tally.add(pa.array([self.low and self.low.value], pa.string()), lambda _: "in the ledger")
            for batch in self._batches(needs):
                tally.add(cursor.of(batch)[0], lambda _: f"in {self.inputs[0]}")
            return tally.holding()

        with holdings.answered_by(answer):
            self._holding = holdings.holding_of(marked.field)


class _Cursor:
    def __init__(
        self, text: str, schema: pa.Schema, parameters: Mapping[str, Any], holding: holdings.Holding
    ) -> None:
        self._expression = bind_cursor(text, schema, parameters)
        self.field = self._expression.field
        try:
            with holdings.answered_by(lambda _: holding):
                self._reading = readings.for_order(self.field)
        except readings.DoubtError as doubt:
            message, hint = doubt.about(text)
            raise mistake(message, "incremental", hint=hint) from None

    def of(self, batch: pa.RecordBatch) -> tuple[pa.Array, pa.Array, Numbers, dict[int, str]]:
        """The values and ordered keys of the rows that have one, those rows, and why the others have none."""
        reasons = dict[int, str]()
        found, rows = without_bad_rows(self._values_and_keys, batch, reasons)
        return found["value"], found["key"], np.arange(len(batch)) if rows is None else rows, reasons

    def _values_and_keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        values, text = self._expression.evaluate(batch), self._expression.text
        if (keys := self._keys(values)).null_count:
            reason = f"the cursor {text} is null; give it a value, as in coalesce({text}, .created)"
            raise BadValuesError(np.flatnonzero(flags(keys.is_null())).tolist(), [reason] * keys.null_count)
        return pa.record_batch({"value": values, "key": keys})

    def key_of(self, position: Position | None) -> pa.Scalar | None:
        if position is None or pa.types.is_null(self.field.type):
            return None
        try:
            return self._keys(pa.array([position.value]).cast(self.field.type))[0]
        except (pa.ArrowException, BadValuesError):
            raise RunError(
                f"the cursor {self._expression.text} stands at {position.value!r}, "
                f"but is now {types.describe(self.field)}\n  declare its former type in the source's `schema`"
            ) from None

    def _keys(self, values: pa.Array) -> pa.Array:
        return ordered_key(self._reading.values(values) if self._reading else values)


def _scalar(position: Position) -> pa.Scalar:
    (field,) = pa.ipc.read_schema(pa.py_buffer(b64decode(position.type)))
    return pa.array([position.value]).cast(field.type)[0]


def _among(digests: Counter[str], batch: pa.RecordBatch) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """Whether each row is one of them. A digest stands for one row, and is then used up."""
    found = []
    for digest in _digests([batch]):
        found.append(digests[digest] > 0)
        digests[digest] -= 1
    return np.array(found, np.bool_)


def _texts(batch: pa.RecordBatch, omit_nulls: bool) -> list[str]:
    if not len(batch):
        return []
    return list(json_text(batch.to_struct_array(), types.root_field(batch.schema), omit_nulls).to_pylist())


def _digests(batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    """The same whatever fields and types the other records bring into the schema."""

    def number(text: str) -> list[str]:
        return [str(Fraction(text))]

    for text in (text for batch in batches for text in _texts(batch, omit_nulls=True)):
        record = json.loads(text, parse_int=number, parse_float=number)
        yield hashlib.blake2b(json.dumps(record, sort_keys=True).encode(), digest_size=10).hexdigest()
