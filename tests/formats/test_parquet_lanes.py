import datetime as dt
import random

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from refold.errors import RunError
from refold.formats.parquet import writer
from support.parquet_cases import check_writing, random_batches, written


@pytest.mark.parametrize("seed", range(10))
def test_lanes_write_the_same_values_and_statistics(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(20):
        check_writing(rng, tmp_path)


@pytest.mark.parametrize("seed", range(40))
def test_other_tools_read_both_lanes_alike(seed, tmp_path):
    batches = random_batches(random.Random(seed))
    paths = [str(written(tmp_path / f"{fast}.parquet", batches, fast)) for fast in (False, True)]
    library, fast = (duckdb.sql(f"SELECT row::text FROM '{path}' row").fetchall() for path in paths)
    assert fast == library
    if "decimal256" not in str(batches[0].schema):
        assert polars.read_parquet(paths[1]).equals(polars.read_parquet(paths[0]))


def test_usual_columns_stay_in_the_fast_lane(tmp_path, monkeypatch):
    record = {"n": 1, "x": 0.5, "on": dt.date(2026, 1, 1), "items": [{"ok": True, "tags": ["a", None]}, None]}
    batch = pa.RecordBatch.from_pylist([record, {}])
    monkeypatch.setattr(writer, "chunks_in", None)
    assert pq.read_table(written(tmp_path / "a", [batch], fast=True)).to_pylist() == batch.to_pylist()


def test_a_dictionary_that_overflows_gives_way_to_plain_values(tmp_path):
    numbers = np.concatenate([np.zeros(5000, np.int64), np.arange(100_000)])
    batch = pa.record_batch({"many": numbers, "long": [f"{n % 9000:0200}" for n in numbers]})
    file = pq.ParquetFile(written(tmp_path / "a", [batch], fast=True))
    assert not any(file.metadata.row_group(0).column(leaf).has_dictionary_page for leaf in range(2))
    assert file.read().equals(pa.table(batch))


@pytest.mark.parametrize("fast", [False, True])
def test_a_null_in_a_required_field_is_refused(tmp_path, fast):
    batch = pa.record_batch([[1, None]], pa.schema([pa.field("n", pa.int64(), False)]))
    with pytest.raises(RunError, match="cannot be written as Parquet"):
        written(tmp_path / "a", [batch], fast)
