"""The functions of the `window` step. Each sees the sorted rows a frame at a time, and keeps its state."""

from collections.abc import Callable
from math import isqrt

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath import types
from avpath.functions import readings
from refold.errors import mistake
from refold.plugins.binding import Binding
from refold.relational import held
from refold.relational.batches import Flags, Numbers, flags
from refold.relational.preparing import Computed
from refold.relational.settings import Call, check_numbers, parse_call
from refold.relational.sums import Adder, Digits, carry

MAX_OFFSET = 10_000
_RANKINGS = ("row_number", "rank", "dense_rank")
_FUNCTIONS = (*_RANKINGS, "lag", "lead", "running_count", "running_sum", "running_average")
_COUNT = pa.field("", pa.int64(), False)


class Frame(Struct, frozen=True):
    """Consecutive rows in window order. Results are wanted for `own`; the others are there to look at."""

    own: slice
    starts_group: Flags
    starts_peers: Flags  # whether the group or the `order` values differ from those of the row before


# The results for a frame's own rows, from the argument's values for all its rows.
Compute = Callable[[Frame, pa.Array], pa.Array]


class WindowFunction(Struct, frozen=True):
    field: pa.Field
    source: Computed
    start: Callable[[], Compute]
    reach: int = 1  # how many rows before and after its own a frame must show


def bind_function(
    text: str, schema: pa.Schema, binding: Binding, is_ordered: bool, *at: str
) -> WindowFunction:
    call = parse_call(text, _FUNCTIONS, *at)
    if call.name in ("lag", "lead"):
        return _bind_shift(call, schema, binding)
    if call.name in _RANKINGS:
        call.check_arguments({0}, "")
        if call.name != "row_number" and not is_ordered:
            raise mistake(f"{call.name} needs an `order`", *at, hint="row_number() counts in input order")
        return WindowFunction(_COUNT, binding.expression("true", schema), lambda: _ranking(call.name))
    call.check_arguments({0, 1} if call.name == "running_count" else {1}, ".field")
    given = call.argument(0, schema, binding) if call.arguments else binding.expression("true", schema)
    if call.name == "running_count":
        return WindowFunction(_COUNT, held.present(given), _running_count)
    source = held.read_as(readings.for_values, given, f"{call.name} needs numbers", *at)
    check_numbers(source.field, call.name, *at)
    adder = Adder(source.field.type, text)
    kind, finish = (
        (adder.total_type, adder.totals) if call.name == "running_sum" else (pa.float64(), adder.averages)
    )
    return WindowFunction(pa.field("", kind), source, lambda: _running_total(adder, finish))


def _bind_shift(call: Call, schema: pa.Schema, binding: Binding) -> WindowFunction:
    call.check_arguments({1, 2}, ".field, 1")
    source, offset = call.argument(0, schema, binding), 1
    if len(call.arguments) == 2:
        given = call.argument(1, schema, binding)
        is_constant = not given.needs and pa.types.is_integer(given.field.type)
        offset = given.evaluate(pa.record_batch({"": [0]}))[0].as_py() if is_constant else -1
        if offset not in range(MAX_OFFSET + 1):
            raise mistake(f"the offset of {call.name} must be a whole number up to {MAX_OFFSET:,}", *call.at)
    field = types.unplaced(source.field).with_nullable(True)
    return WindowFunction(field, source, lambda: _shift(offset if call.name == "lead" else -offset), offset)


def _shift(offset: int) -> Compute:
    def compute(frame: Frame, values: pa.Array) -> pa.Array:
        groups = np.cumsum(frame.starts_group)
        wanted = np.arange(frame.own.start + offset, frame.own.stop + offset)
        rows = wanted.clip(0, len(values) - 1)
        return values.take(pa.array(rows, mask=(rows != wanted) | (groups[rows] != groups[frame.own])))

    return compute


def _ranking(name: str) -> Compute:
    in_group, among_peers = _Running(), _Running()

    def compute(frame: Frame, _: pa.Array) -> pa.Array:
        groups, peers = frame.starts_group[frame.own], frame.starts_peers[frame.own]
        every = np.ones(len(groups), np.bool_)
        numbers = in_group.count(peers if name == "dense_rank" else every, groups)
        return pa.array(numbers - among_peers.count(every, peers) + 1 if name == "rank" else numbers)

    return compute


def _running_count() -> Compute:
    counts = _Running()
    return lambda frame, values: pa.array(
        counts.count(flags(values[frame.own].is_valid()), frame.starts_group[frame.own])
    )


def _running_total(adder: Adder, finish: Callable[[Digits, Numbers], pa.Array]) -> Compute:
    totals, counts = _Running(), _Running()

    def compute(frame: Frame, values: pa.Array) -> pa.Array:
        own, starts = values[frame.own], frame.starts_group[frame.own]
        with adder.adding():
            digits = totals.add(adder.digits(own), starts)
        return finish(digits, counts.count(flags(own.is_valid()), starts))

    return compute


class _Running:
    """Running sums that begin again at each start, and go on from one frame to the next."""

    def __init__(self) -> None:
        self._last: Digits | None = None

    def count(self, counted: Flags, starts: Flags) -> Numbers:
        return np.asarray(self.add(counted[np.newaxis], starts)[0])

    def add(self, digits: Digits, starts: Flags) -> Digits:
        are_doubles = digits.dtype == np.float64
        sums = digits.astype(np.float64 if are_doubles else np.int64)
        if self._last is not None and not starts[0]:
            sums[:, 0] += self._last
        firsts = np.concatenate([[0], np.flatnonzero(starts[1:]) + 1])
        for row in sums:
            (_accumulate_doubles if are_doubles else _accumulate_longs)(row, firsts)
        self._last = sums[:, -1].copy()
        carry(self._last)
        return sums


def _accumulate_longs(values: Numbers, firsts: Numbers) -> None:
    values[firsts[1:]] -= np.add.reduceat(values, firsts)[:-1]
    np.cumsum(values, out=values)


def _accumulate_doubles(values: Digits, firsts: Numbers) -> None:
    """Subtracting would let one group's rounding into the next. So short groups advance in step."""
    lengths = np.diff(firsts, append=len(values))
    is_long = lengths > isqrt(len(values))
    for first, length in zip(firsts[is_long], lengths[is_long], strict=True):
        np.cumsum(values[first : first + length], out=values[first : first + length])
    rows, left = firsts[~is_long], lengths[~is_long]
    while len(rows):
        goes_on = left > 1
        rows, left = rows[goes_on] + 1, left[goes_on] - 1
        values[rows] += values[rows - 1]
