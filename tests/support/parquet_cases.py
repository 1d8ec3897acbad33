"""Random batches for the two lanes of the Parquet writer."""

import math
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from refold.formats.parquet import writer
from support import random_paths, typed_records
from support.writing import write_batches

CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4", "none"]


def written(path, batches, fast, codec="snappy"):
    with mock.patch.object(writer, "_FAST_FROM_BYTES", 0 if fast else math.inf):
        return write_batches(writer.ParquetOutput(compression=codec), path, batches[0].schema, batches)


def random_batches(rng):
    """Slices and shuffles, with nulls that hide values, and runs that are long enough to be repeated ones."""
    batch = rng.choice([typed_records.random_batch, random_paths.random_batch, _long_batch])(rng)
    rows = np.repeat(rng.choices(range(len(batch)), k=5), rng.choices([1, 7, 300, 600], k=5))
    return [
        batch,
        *rng.sample([batch[3:], batch[:1], batch.take(rows), batch.take(rows)[9:]], rng.randint(0, 4)),
    ]


def _long_batch(rng):
    """With dictionaries of every width."""
    distinct, count = 1 + rng.getrandbits(rng.randint(0, 12)), rng.randint(1, 9000)
    draw = np.random.default_rng(rng.getrandbits(32))
    numbers, nulls = (
        draw.integers(distinct, size=count) - rng.randint(0, 9),
        draw.random(count) < rng.random(),
    )
    start, end = ("é" * rng.choice([0, 3, 15, 16, 40]) for _ in range(2))
    texts = pa.array([f"{start}{number}{end}" for number in numbers], mask=nulls)
    doubles = np.where(numbers == 3, rng.choice([math.nan, -math.inf, -0.0]), numbers / 7)
    edges = np.sort(draw.integers(count, size=count + 1)) // (step := rng.choice([1, 20])) * step
    return pa.record_batch(
        {
            "long": pa.array(numbers << rng.randint(0, 50), mask=nulls),
            "int": numbers.astype(np.int32),
            "double": pa.array(doubles, mask=nulls),
            "flag": pa.array(numbers > 0, mask=nulls),
            "text": texts,
            "texts": pa.ListArray.from_arrays(edges, texts),
        }
    )


def _stated(path):
    """What the footer says of each leaf, apart from its place and size."""
    file = pq.ParquetFile(path).metadata
    for group in map(file.row_group, range(file.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            facts = chunk.statistics
            extremes = facts and facts.has_min_max and repr((facts.min_raw, facts.max_raw))
            names = chunk.path_in_schema, chunk.physical_type, chunk.compression
            yield (*names, chunk.num_values, facts and facts.null_count), extremes


def _content(path):
    """As bytes, which tell NaN and the two zeros."""
    table = pq.read_table(path, page_checksum_verification=True)
    table.validate(full=True)
    pq.write_table(table, plain := pa.BufferOutputStream(), use_dictionary=False, compression="none")
    return plain.getvalue()


def check_writing(rng, folder):
    batches, codec = random_batches(rng), rng.choice(CODECS)
    library, fast = (written(folder / f"{lane}.parquet", batches, lane, codec) for lane in (False, True))
    assert _content(fast) == _content(library)
    for (facts, extremes), (wanted, wanted_extremes) in zip(_stated(fast), _stated(library), strict=True):
        assert facts == wanted
        has_nan = facts[0] == "double" and any(np.isnan(each["double"].drop_null()).any() for each in batches)
        assert extremes == (False if has_nan else wanted_extremes)
