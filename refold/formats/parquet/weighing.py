"""How much memory a row group takes once decoded. Dictionaries and runs hide that from the footer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from avpath.arrow.columns import Indexes, stored_offsets
from refold.formats.parquet.leaves import leaf_arrays
from refold.formats.parquet.scanning import ParquetSource

_HARMLESS_BYTES = 16 << 20  # for one batch
_VALUE_BYTES = 8
_AS_STORED = {"PLAIN", "RLE", "BIT_PACKED"}  # the last two are those of the levels
_SAMPLE_ROWS = 64
_SCAN_ROWS = 4096
_MOST_SCANNED_BYTES = 4 << 20


def row_bytes(source: ParquetSource, group: int, leaves: Sequence[int], rows: int) -> float:
    """What a row of the group takes in these leaves, if up to that many `rows` are read at once."""
    columns = {leaf: source.metadata.schema.column(leaf) for leaf in leaves}
    varying = [
        leaf
        for leaf in leaves
        if columns[leaf].physical_type == "BYTE_ARRAY" or columns[leaf].max_repetition_level
    ]
    total = float(sum(max(columns[leaf].length, _VALUE_BYTES) for leaf in set(leaves) - set(varying)))
    if varying:
        # Damage is for the reading of the rows to report.
        with suppress(pa.ArrowException, OSError, ValueError, StopIteration), source.file.open() as stream:
            total += _varying_bytes(source, stream, group, varying, rows)
    return total


def _varying_bytes(
    source: ParquetSource, stream: BinaryIO, group: int, leaves: list[int], rows: int
) -> float:
    def read(some: list[int], size: int, coded: bool) -> Iterator[dict[int, pa.Array]]:
        for batch in source.read(stream, [group], some, size, coded=coded):
            yield dict(zip(some, leaf_arrays(batch.to_struct_array()), strict=True))

    stated = dict(zip(leaves, source.stated(stream, group, leaves), strict=True))
    count, usual, most = source.group_rows[group], {}, {}
    for leaf, column in stated.items():
        is_text = column.physical_type == "BYTE_ARRAY"
        if not is_text or _AS_STORED.issuperset(column.encodings):
            width = max(source.metadata.schema.column(leaf).length, _VALUE_BYTES)
            usual[leaf] = max(column.num_values * width, column.total_uncompressed_size * is_text) / count
    leaves = [leaf for leaf in leaves if leaf not in usual]
    try:
        samples = {} if not leaves else next(read(leaves, _SAMPLE_ROWS, coded=True))
    except OSError:  # a delta encoding, which can leave out what a text shares with the one before
        samples = next(read(leaves, _SAMPLE_ROWS, coded=False))
    for leaf, sample in samples.items():
        column = stated[leaf]
        is_coded = pa.types.is_dictionary(sample.type)
        sizes = _entry_sizes(sample) if is_coded else np.array([sample.nbytes // max(len(sample), 1)])
        usual[leaf] = max(sizes.mean(), _VALUE_BYTES) * column.num_values / count
        if is_coded and column.total_uncompressed_size <= _MOST_SCANNED_BYTES:
            most[leaf] = sizes.max() * column.num_values / count
    if sum(most.values()) * rows <= _HARMLESS_BYTES:
        return float(sum(usual.values()))
    # A few long texts may be all that the rows hold, or a rare exception.
    doubtful = [leaf for leaf in most if most[leaf] * rows * len(most) > _HARMLESS_BYTES]
    heaviest = max(
        sum(_entry_sizes(coded)[coded.indices.fill_null(-1).to_numpy()].sum() for coded in batch.values())
        for batch in read(doubtful, _SCAN_ROWS, coded=True)
    )
    others = sum(size for leaf, size in usual.items() if leaf not in doubtful)
    return float(heaviest / min(_SCAN_ROWS, count) + others)


def _entry_sizes(coded: pa.DictionaryArray) -> Indexes:
    """What each entry of the dictionary takes as a value, and last what a null takes."""
    sizes: Indexes = np.append(np.diff(stored_offsets(coded.dictionary.cast(pa.binary()))), 0) + _VALUE_BYTES
    return sizes
