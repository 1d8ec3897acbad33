"""Exact sums. A whole number or a decimal is added as 32-bit digits in longs, which cannot wrap."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from avpath import types
from avpath.arrow.keys import stored_words
from avpath.arrow.numbers import MAX_DECIMAL_DIGITS
from refold.errors import RunError
from refold.relational.batches import Numbers

# A row for each digit, lowest first, and a column for each value. A double is a single digit.
Digits = NDArray[Any]

_BITS = 32


class Adder(Struct, frozen=True):
    """Adds values of the type `kind`; `label` names the sum in messages."""

    kind: pa.DataType
    label: str

    @property
    def total_type(self) -> pa.DataType:
        if pa.types.is_decimal128(self.kind):
            return pa.decimal128(38, self.kind.scale)
        if pa.types.is_decimal256(self.kind):
            return pa.decimal256(MAX_DECIMAL_DIGITS, self.kind.scale)
        return pa.float64() if pa.types.is_floating(self.kind) else pa.int64()

    def zeros(self, count: int) -> Digits:
        if pa.types.is_floating(self.kind):
            return np.zeros((1, count))
        return np.zeros((self.total_type.bit_width // _BITS, count), np.int64)

    def digits(self, values: pa.Array) -> Digits:
        """Null counts as zero."""
        if not pa.types.is_decimal(self.kind):
            values = values.cast(self.total_type)
        if values.null_count:
            values = values.fill_null(0)
        if pa.types.is_floating(self.kind):
            return np.asarray(values.to_numpy())[np.newaxis]
        digits = stored_words(values, np.uint32).T.astype(np.int64, order="C")
        digits[-1] = stored_words(values, np.int32)[:, -1]
        return digits

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Reports doubles whose sum is past the largest double."""
        try:
            with np.errstate(over="raise", invalid="ignore"):
                yield
        except FloatingPointError:
            raise self._overflow() from None

    def totals(self, digits: Digits, counts: Numbers) -> pa.Array:
        """Null where no value was added."""
        if pa.types.is_floating(self.kind):
            return pa.array(digits[0], mask=counts == 0)
        carry(digits)
        if (digits[-1] != digits[-1].astype(np.int32)).any():
            raise self._overflow()
        kind = self.total_type
        stored = pa.py_buffer(digits.T.astype(np.uint32, order="C").reshape(-1))
        totals = pa.Array.from_buffers(kind, len(counts), [pa.array(counts > 0).buffers()[1], stored])
        if pa.types.is_decimal(kind):
            largest = pa.scalar(Decimal(f"{'9' * kind.precision}E{-kind.scale}"), kind)
            if pc.greater(pc.abs(totals), largest).true_count:
                raise self._overflow()
        return totals

    def averages(self, digits: Digits, counts: Numbers) -> pa.Array:
        carry(digits)
        totals = digits[-1].astype(np.float64)
        for digit in digits[-2::-1]:
            totals = totals * 2.0**_BITS + digit
        scale = 10.0 ** getattr(self.kind, "scale", 0)
        return pa.array(totals / (np.maximum(counts, 1) * scale), mask=counts == 0)

    def _overflow(self) -> RunError:
        message = f"{self.label} is too large for {types.describe(pa.field('', self.total_type))}"
        hint = "; convert the values with decimal(...) first" if pa.types.is_integer(self.kind) else ""
        return RunError(message + hint)


def carry(digits: Digits) -> None:
    """Brings every digit but the highest back under 32 bits."""
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> _BITS
        digits[place] &= (1 << _BITS) - 1
