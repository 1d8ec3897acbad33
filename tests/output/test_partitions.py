import datetime as dt
import random
import shutil
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from avpath.errors import BadValuesError
from refold.commit.transaction import Transaction
from refold.errors import PipelineError, RunError
from refold.files.output import spool
from refold.files.output.partitions import FolderNames
from support.outputs import SCHEMA, destination, local, read, records
from support.partitions import AWKWARD, folders, keyed, read_rows, read_table, write_table
from support.pipelines import json_lines, pipeline_of

FIRST_RELEASE = Path(__file__).parents[1] / "data/partitions_0_1"
READERS = {
    "refold": read_rows,
    "pyarrow": lambda path: pq.read_table(path).to_pylist(),
    "pandas": lambda path: pd.read_parquet(path).to_dict("records"),
    "polars": lambda path: pl.read_parquet(path).to_dicts(),
    "duckdb": lambda path: duckdb.sql(f"FROM '{path}/**/*.parquet'").to_arrow_table().to_pylist(),
}
TYPED = [
    pa.array(["007", "7", None]),
    pa.array(["12", "13"]),
    pa.array([-5, None], pa.int32()),
    pa.array([True, False]),
    pa.array([1.5, 2.0, 1e300, float("inf")]),
    pa.array([0.1], pa.float32()),
    pa.array([Decimal("1.50"), Decimal("0.00")]),
    pa.array([dt.date(2018, 4, 6)]),
    pa.array([dt.time(10, 5)]),
    pa.array([dt.datetime(2018, 4, 6, 1, 2, 3)]),
    pa.array([dt.datetime(2018, 4, 6, tzinfo=dt.UTC)], pa.timestamp("ms", "UTC")),
    pa.array([b"a/", "é".encode()]),
    pa.array([b"ab"], pa.binary(2)),
    pa.array([None]),
]


def by_number(rows):
    return sorted(rows, key=lambda row: row["n"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("keys", [AWKWARD, [3, -1, 3]], ids=["text", "numbers"])
def test_others_read_the_same_rows(out, reader, keys):
    table = keyed(keys).append_column("größe der Stadt", pa.array(["é"] * len(keys)))
    write_table(table, out, partition_by=["key", "größe der Stadt"])
    assert by_number(READERS[reader](out)) == table.to_pylist()
    assert len({name.lower() for name in folders(out)}) == len(set(keys))


@pytest.mark.parametrize("reader", READERS)
def test_others_read_null_keys(out, reader):
    write_table(table := keyed(["a", None]), out)
    if reader == "pandas":  # by default it asks for categories, which cannot hold these nulls
        rows = pa.Table.from_pandas(pd.read_parquet(out, partitioning=pa.dataset.partitioning(flavor="hive")))
        assert by_number(rows.to_pylist()) == table.to_pylist()
    else:
        assert by_number(READERS[reader](out)) == table.to_pylist()


@pytest.mark.parametrize("keys", TYPED, ids=lambda keys: str(keys.type))
def test_a_key_keeps_its_type_and_position(out, keys):
    write_table(table := keyed(keys), out)
    assert read_table(out).sort_by("n").equals(table)
    assert read_table(out).schema.metadata is None
    assert all(pq.read_schema(part).names == ["n", "size"] for part in out.glob("*/*.parquet"))


@pytest.mark.parametrize("name", ["avro", "jsonl", "csv"])
@pytest.mark.parametrize("keys", [*TYPED, pa.array(AWKWARD)], ids=lambda keys: str(keys.type))
def test_other_formats_read_back_as_they_do_without_partitions(out, name, keys):
    write_table(keyed(keys), out, format=name)
    write_table(keyed(keys), plain := out.with_name("plain"), format=name, partition_by=[])
    assert by_number(read_rows(out)) == read_rows(plain)


@pytest.mark.parametrize("path", ["key=007", "key=007/part-000000.parquet", "*/*.parquet"])
def test_one_partition_or_part_has_its_key(out, path):
    write_table(table := keyed(["007"]), out)
    assert read_table(out / path).equals(table)


def test_a_part_that_was_moved_has_no_key_and_an_empty_output_has(out, tmp_path):
    write_table(table := keyed(["a"]), out)
    assert read_table(shutil.copy(out / "key=a/part-000000.parquet", tmp_path)).schema.names == ["n", "size"]
    write_table(table[:0], out, mode="overwrite")
    assert read_table(out).schema.equals(table.schema)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("", "empty text"),
        ("__HIVE_DEFAULT_PARTITION__", "means null"),
        ("語" * 90, "255"),
        (b"\xff", "not text"),
    ],
)
def test_a_value_that_no_folder_can_carry_is_a_bad_record(out, tmp_path, key, text):
    good = "a" if isinstance(key, str) else b"a"
    with pytest.raises(RunError, match=f"(?s)record 2.*{text}"):
        write_table(keyed([good, key]), out)
    assert not out.exists()
    write_table(keyed([good, key]), out, rejects=tmp_path / "bad.jsonl")
    assert (folders(out), len(json_lines(tmp_path / "bad.jsonl"))) == (["key=a"], 1)


def test_empty_text_is_written_once_it_is_null(out, tmp_path):
    text = """
        from: {inline: [{n: 1, k: ""}]}
        steps: [update: {.k: 'null_if(., "")'}]
        to: {path: out, format: parquet, partition_by: k}
    """
    pipeline_of(text, tmp_path).run()
    assert read_rows(out) == [{"n": 1, "k": None}]


@pytest.mark.parametrize(
    ("names", "text"), [(["_id"], "misread"), (["a/b"], "misread"), (["_id", "a/b"], "every field")]
)
def test_keys_that_parquet_folders_cannot_carry(out, names, text):
    with pytest.raises(PipelineError, match=text):
        write_table(pa.table({"_id": [1], "a/b": [2]}), out, partition_by=names)


def test_a_key_of_another_type_is_not_appended(out):
    write_table(keyed([1234]), out)
    with pytest.raises(RunError, match="long, not string"):
        write_table(keyed(["01234"]), out, mode="append")
    assert folders(out) == ["key=1234"]


def test_overwriting_a_folder_of_the_first_release_gives_the_new_layout(out):
    shutil.copytree(FIRST_RELEASE / "parquet", out)
    write_table(table := keyed(["Zürich"]), out, mode="overwrite")
    assert folders(out) == ["key=Zürich"]
    assert pq.read_table(out).to_pylist() == table.to_pylist()


def test_folders_are_named_without_a_full_listing(out):
    shutil.copytree(FIRST_RELEASE / "parquet", out)
    name = destination(local(out), partition_by="key").folder_namer()
    assert [name(f"key={key}") for key in ("Zürich", "us", "Us")] == [
        "key=Z%C3%BCrich",
        "key=%75%73",
        "key=%55s",
    ]


def test_values_that_a_file_system_takes_for_one_are_refused(out, monkeypatch):
    out.mkdir()
    assert FolderNames(local(out), ["k=é"]).final("k=É") == "k=É"
    monkeypatch.setattr(FolderNames, "_ignores_case", True)
    with pytest.raises(RunError, match="for one"):
        FolderNames(local(out), ["k=é"]).final("k=É")


@pytest.mark.parametrize("seed", range(3))
def test_scattered_rows_keep_their_order_and_are_encoded_together(out, seed, monkeypatch):
    monkeypatch.setattr(spool, "_HELD_BYTES", 10_000)
    rng, sizes = random.Random(seed), []
    keys = [f"{rng.randrange(2 if 500 <= n < 600 else 40):02}" for n in range(2000)]
    rows, to = records("x", keys), destination(local(out), partition_by="key", max_records_per_file=70)
    encode = to.writer.encode
    monkeypatch.setattr(
        to.writer, "encode", lambda batch, fast: sizes.append(len(batch)) or encode(batch, fast)
    )
    with Transaction([]) as transaction:
        output = transaction.open(to)
        for batch in pa.Table.from_pylist(rows, SCHEMA).to_batches(100):
            output.write(to.prepare(batch, fast=False))
        transaction.commit()
    assert read(local(out)) == sorted(rows, key=lambda row: row["key"])
    assert len(sizes) < 80


def test_bad_values_among_scattered_rows_are_found_in_their_batch(out):
    batch = pa.record_batch({"key": range(50), "n": range(50)})
    to = destination(local(out), batch.schema, partition_by="key")

    def refuse_the_last(batch, fast):
        raise BadValuesError([len(batch) - 1], ["bad"])

    to.writer.encode = refuse_the_last
    with pytest.raises(BadValuesError) as raised:
        to.prepare(batch, fast=False)
    assert raised.value.rows == [49]
