"""The range, the frequent values and the histogram of single values."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from avpath.arrow.numbers import is_number, stored_type
from avpath.arrow.printing import scalar_text
from refold.profiling.sketches import Sample, Tally, as_numbers

_TOP_VALUES = 10
_BINS = 20
_LONGEST_TEXT = 200

Shown = str | int | float | bool  # decimals, dates, times and bytes are text, as in a CSV file


class TopValue(Struct, frozen=True):
    value: Shown
    count: int


class Bin(Struct, frozen=True):
    """From `start` up to the next bin's. The last one ends with the maximum."""

    start: Shown
    count: int


class ValueStatistics:
    """Of values that are neither null, NaN nor infinite."""

    def __init__(self, field: pa.Field) -> None:
        kind = field.type
        self._field = field
        self._count = 0
        self._tally = Tally(kind)
        self._sample = Sample(kind) if is_number(kind) or pa.types.is_temporal(kind) else None
        self._range = pa.nulls(0, kind)

    def add(self, values: pa.Array) -> None:
        if not len(values):
            return
        self._count += len(values)
        self._tally.add(values)
        if self._sample:
            self._sample.add(values)
        extremes = pc.min_max(pa.chunked_array([self._range, values]))
        self._range = pa.concat_arrays([pa.repeat(extremes[end], 1) for end in ("min", "max")])

    def results(self) -> dict[str, Any]:
        """By the names of `FieldProfile`'s fields."""
        if not self._count:
            return {"distinct": 0}
        values, counts = self._tally.most_frequent(_TOP_VALUES)
        lowest, highest = self._shown(self._range)
        estimates = ["distinct", "top", *["histogram"] * bool(self._sample)]
        return {
            "distinct": min(self._tally.distinct, self._count),
            "min": lowest,
            "max": highest,
            "top": list(map(TopValue, self._shown(values), counts)),
            "histogram": self._histogram(self._sample) if self._sample else [],
            "estimated": [] if self._tally.is_exact else estimates,
        }

    def _histogram(self, sample: Sample) -> list[Bin]:
        low, high = as_numbers(self._range).tolist()
        if isinstance(low, int):
            starts = np.array(list(range(low, high + 1, (high - low) // _BINS + 1)))
        else:
            shares = np.arange(_BINS) / _BINS
            starts = np.unique(np.clip(low * (1 - shares) + high * shares, low, high))
        if self._tally.is_exact:
            values, weights = self._tally.values, self._tally.counts.astype(float)
        else:
            values, weights = sample.values, np.full(len(sample.values), self._count / len(sample.values))
        counts = np.bincount(np.searchsorted(starts, as_numbers(values), "right") - 1, weights, len(starts))
        labels = starts.tolist()
        if pa.types.is_temporal(kind := self._field.type):
            labels = self._shown(pa.array(starts, stored_type(kind)).view(kind))
        return list(map(Bin, labels, map(round, counts.tolist())))

    def _shown(self, values: pa.Array) -> list[Shown]:
        if pa.types.is_primitive(values.type) and not pa.types.is_temporal(values.type):
            return list(values.to_pylist())
        texts = scalar_text(values, self._field).to_pylist()
        return [text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…" for text in texts]
