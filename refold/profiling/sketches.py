"""Summaries of a stream of values whose size does not grow with the stream."""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from avpath.arrow.numbers import as_stored

MOST_VALUES = 10_000
_MOST_BYTES = 4 << 20
_SMALLEST_HASHES = 8192  # the estimate's standard error is one over its root: 1.1%


class Tally:
    """Counts each value exactly while there are few. After that it keeps the frequent ones, with counts
    that may be too low (Misra and Gries), and estimates how many differ from their smallest hashes."""

    def __init__(self, kind: pa.DataType) -> None:
        self.values = pa.nulls(0, kind)
        self.counts = np.zeros(0, np.int64)
        self.is_exact = True
        self._hashes = np.zeros(0, np.uint64)

    @property
    def distinct(self) -> int:
        if self.is_exact:
            return len(self.values)
        if len(self._hashes) < _SMALLEST_HASHES:
            return len(self._hashes)
        return round((_SMALLEST_HASHES - 1) * 2**64 / int(self._hashes[-1]))

    def add(self, values: pa.Array) -> None:
        encoded = pa.concat_arrays([self.values, values]).dictionary_encode()
        weights = np.concatenate([self.counts, np.ones(len(values), np.int64)])
        self.values = encoded.dictionary
        self.counts = np.bincount(encoded.indices.to_numpy(), weights).astype(np.int64)
        room = min(MOST_VALUES, _MOST_BYTES * len(self.values) // max(self.values.nbytes, 1))
        self.is_exact &= len(self.values) <= room
        if not self.is_exact:
            self._keep_smallest(_hashes(self.values))
        if len(self.values) > room:
            remaining = self.counts - np.partition(self.counts, -room - 1)[-room - 1]
            self.values, self.counts = self.values.filter(remaining > 0), remaining[remaining > 0]

    def most_frequent(self, count: int) -> tuple[pa.Array, list[int]]:
        order = np.argsort(-self.counts, kind="stable")[:count]
        return self.values.take(order), self.counts[order].tolist()

    def _keep_smallest(self, hashes: NDArray[np.uint64]) -> None:
        if len(self._hashes) == _SMALLEST_HASHES:
            hashes = hashes[hashes < self._hashes[-1]]
        self._hashes = np.union1d(self._hashes, hashes)[:_SMALLEST_HASHES]


class Sample:
    """Values picked at random, each as likely as any other."""

    def __init__(self, kind: pa.DataType) -> None:
        self.values = pa.nulls(0, kind)
        self._lots = np.zeros(0)
        self._random = np.random.default_rng(0)

    def add(self, values: pa.Array) -> None:
        lots = np.concatenate([self._lots, self._random.random(len(values))])
        drawn = np.argpartition(lots, min(MOST_VALUES, len(lots) - 1))[:MOST_VALUES]
        self.values, self._lots = pa.concat_arrays([self.values, values]).take(drawn), lots[drawn]


def as_numbers(values: pa.Array) -> NDArray[Any]:
    """Dates and times as the integers that store them, and decimals as the nearest floats."""
    values = as_stored(values)
    numbers: NDArray[Any] = values.cast("int64" if pa.types.is_integer(values.type) else "double").to_numpy()
    return numbers


def _hashes(values: pa.Array) -> NDArray[np.uint64]:
    if pa.types.is_primitive(values.type):
        bits = as_numbers(values).view(np.uint64)
    else:
        texts = values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
        as_bytes = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        bits = np.fromiter(map(zlib.crc32, as_bytes), np.uint64, len(values))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's mixer
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
