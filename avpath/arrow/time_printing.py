"""Dates, times and timestamps as ISO 8601 text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from avpath.arrow.columns import from_text_bytes, text_bytes, validity
from avpath.arrow.numbers import as_stored
from avpath.kernels.loops import WORK_PER_VALUE, Loop
from avpath.types import UNIT_DIGITS

_SPACE, _POINT, _ZERO, _T, _Z = b" .0TZ"


def temporal_text(array: pa.Array) -> pa.StringArray:
    kind = array.type
    if pa.types.is_date(kind):
        return _calendar_text(array)
    is_time = pa.types.is_time(kind)
    text = _time_text(array) if is_time else _calendar_text(array.view(pa.timestamp(kind.unit)))
    characters, offsets = text_bytes(text)
    spelled, ends = np.empty(len(characters) + len(text), np.uint8), np.zeros(len(offsets), np.int64)
    digits, is_utc = UNIT_DIGITS[kind.unit], not is_time and bool(kind.tz)
    _respell.run(WORK_PER_VALUE * len(text), characters, offsets, digits, is_utc, spelled, ends)
    return from_text_bytes(spelled[: ends[-1]], ends, validity(text))


@Loop
def _respell(characters: Any, offsets: Any, digits: int, is_utc: bool, spelled: Any, ends: Any) -> None:
    """From Arrow's spelling: a T for the space, no fraction that is all zeros, and a Z for UTC."""
    written = 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        point = end - 1
        while point > max(start, end - 1 - digits) and characters[point] == _ZERO:
            point -= 1
        if point > start and characters[point] == _POINT:
            end = point
        source, target = characters[start:end], spelled[written:]
        for at in range(len(source)):
            target[at] = _T if source[at] == _SPACE else source[at]
        written += len(source)
        if is_utc and start < end:
            spelled[written] = _Z
            written += 1
        ends[row + 1] = written


def _time_text(array: pa.Array) -> pa.StringArray:
    """Avro does not keep a time within the day. One outside it is given as its count and unit: `-1ms`."""
    text = array.cast(pa.string())
    outside = pc.starts_with(text, "<")
    if not outside.true_count:
        return text
    counts = as_stored(array).cast(pa.string())
    return pc.if_else(outside, pc.binary_join_element_wise(counts, array.type.unit, ""), text)


def _calendar_text(array: pa.Array) -> pa.StringArray:
    text = array.cast(pa.string())
    far = pc.starts_with(text, "<").fill_null(False)  # Arrow gives up beyond the year 32767
    if far.true_count:
        moments = array.filter(far).to_numpy(zero_copy_only=False)
        text = pc.replace_with_mask(text, far, pa.array(_far_text(moments), pa.string()))
    return text


def _far_text(moments: NDArray[np.datetime64]) -> list[str]:
    """numpy takes the least count for "not a time". It is the next count, less one in the last digit."""
    counts = moments.view(np.int64)
    least = np.isnat(moments)
    texts = np.datetime_as_string((counts + least).view(moments.dtype)).tolist()
    return [text[:-1] + str(int(text[-1]) - int(less)) for text, less in zip(texts, least, strict=True)]
