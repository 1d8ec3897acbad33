"""What a run keeps and drops of an output folder."""

import os
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import refold
from refold.commit.transaction import Transaction
from support.history import put
from support.outputs import destination, local, records, tree

SPARK_PART = "part-00000-0b5e3c1a-77aa-4f0e-9d1c-2f6f1e5b8a90-c000.snappy.parquet"


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


def load(lake, *rows, steps=(), **options):
    put(lake.parent / "in.jsonl", *rows)
    pipeline = refold.Pipeline(folder=lake.parent)
    target = {"path": "lake", "format": "parquet", **options}
    pipeline.document.data.update({"from": "in.jsonl", "steps": list(steps), "to": target})
    return pipeline.run()


def refused(lake, message, *rows, **options):
    before = tree(local(lake))
    with pytest.raises(refold.RunError, match=message):
        load(lake, *rows, **options)
    assert tree(local(lake)) == before


def ids(lake):
    return sorted(
        n for part in lake.glob("**/[!._]*.parquet") for n in pq.ParquetFile(part).read()["id"].to_pylist()
    )


def test_no_mode_drops_no_partition(lake):
    load(lake, {"id": 1, "k": "a"}, {"id": 2, "k": "b"}, partition_by="k")
    load(lake, {"id": 3, "k": "a"}, {"id": 4, "k": "b"}, partition_by="k")
    offer = r"(?s)does not write: k=a.*`mode: overwrite_partitions`.*`mode: overwrite`"
    row, nothing = {"id": 5, "k": "b"}, [{"filter": ".id < 0"}]
    refused(lake, offer, row, partition_by="k")
    refused(lake, offer, row, partition_by="k", steps=nothing)
    refused(lake, offer, row)
    load(lake, row, partition_by="k", mode="overwrite_partitions", steps=nothing)
    assert ids(lake) == [3, 4]
    load(lake, {"id": 6, "k": "b"}, partition_by="k", mode="append")
    load(lake, row, partition_by="k", mode="overwrite_partitions")
    assert ids(lake) == [3, 5]
    load(lake, row, partition_by="k", mode="overwrite")
    assert tree(local(lake)) == ["k=b/part-000000.parquet"]
    assert (lake / "_SUCCESS").read_bytes() == b""


@pytest.mark.parametrize("folder", ["", "k=a b"])
@pytest.mark.parametrize("name", [SPARK_PART, "part-r-00000", "000000_0", "data_0.parquet", "part-0.parquet"])
def test_another_writers_parts_are_replaced_or_refused(lake, folder, name):
    (lake / folder).mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), lake / folder / name)
    for other in (f"{folder}/.{name}.crc", "_SUCCESS", "._SUCCESS.crc", "_metadata", "data_1.xlsx"):
        (lake / other.lstrip("/")).touch()
    refused(lake, "`mode: overwrite`", {"id": 2})
    refused(lake, "another program", {"id": 2}, mode="append")
    load(lake, {"id": 2}, mode="overwrite")
    assert tree(local(lake)) == ["data_1.xlsx", "part-000000.parquet"]


@pytest.mark.parametrize(
    ("name", "message"), [("data_2024.parquet", "move it away"), ("_delta_log/0.json", "Delta")]
)
def test_what_is_no_part_is_never_deleted(lake, name, message):
    put(lake / name)
    refused(lake, message, {"id": 1}, mode="overwrite")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"format": "csv"}, {}, "the new parts are parquet"),
        ({}, {"partition_by": "k"}, "partitioned by nothing, and the new parts by k"),
        ({"partition_by": "k"}, {"partition_by": "id", "mode": "overwrite_partitions"}, "partitioned by k"),
        ({"format": "csv", "delimiter": ";"}, {"format": "csv"}, "delimiter"),
        ({"format": "csv"}, {"format": "csv", "header": False}, "header"),
        ({"format": "csv", "header": False}, {"format": "csv"}, "header"),
    ],
)
def test_parts_of_another_form_are_refused(lake, first, second, message):
    load(lake, {"id": 1, "k": "a"}, **first)
    refused(lake, message, {"id": 2, "k": "a"}, **{"mode": "append", **second})


def test_parts_in_another_encoding_are_refused(lake):
    lake.mkdir()
    (lake / "part-000000.csv").write_text("id,k\n1,Zürich\n", "cp1252")
    refused(lake, "UTF-8|utf-8", {"id": 2, "k": "a"}, mode="append", format="csv")


@pytest.mark.parametrize(
    "options",
    [{}, {"format": "avro"}, {"format": "jsonl", "compression": "gzip"}, {"partition_by": "k"}],
    ids=str,
)
def test_fields_come_and_go_and_widen_but_keep_their_kind(lake, options):
    options = {"mode": "append", **options}
    load(lake, {"id": 1, "k": "a", "zip": 1234, "price": 1}, **options)
    load(lake, {"id": 2, "k": "a", "price": 1.5, "note": None}, **options)
    load(lake, {"id": 3, "k": "a", "note": "new"}, **options)
    refused(lake, r"\.zip is long there, and string", {"id": 4, "k": "b", "zip": "01234"}, **options)


@pytest.mark.parametrize("values", [(2**53 + 1, 0.5), (0.5, 2**53 + 1)])
def test_widening_that_would_change_a_value_is_refused(lake, values):
    load(lake, {"n": values[0]})
    refused(lake, "cannot add", {"n": values[1]}, mode="append")


@pytest.mark.parametrize("form", ["parquet", "avro", "csv", "json"])
def test_the_part_of_an_empty_run_gives_way(lake, form):
    options = {"mode": "append", "partition_by": "k", "format": form}
    load(lake, {"id": "x", "k": "a"}, steps=[{"filter": '.k == "b"'}], **options)
    load(lake, {"id": 1, "k": "a"}, **options)
    assert tree(local(lake)) == [f"k=a/part-000000.{form}"]


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_file_is_no_more_open_than_asked_from_its_first_byte(tmp_path, mode):
    file = tmp_path / "a.jsonl"
    put(file, {"n": 1})
    os.chmod(file, 0o664)
    to = destination(local(file), mode=mode)
    with Transaction([]) as transaction:
        transaction.open(to, permissions=0o640).write(
            to.prepare(pa.RecordBatch.from_pylist(records("x")), False)
        )
        staged = [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".*/*.tmp")]
        assert staged == [0o640] * (mode == "overwrite")
        transaction.commit()
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
