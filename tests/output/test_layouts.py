import os
import pickle
import random
import resource
import stat
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from avpath.errors import BadValuesError
from refold.commit.transaction import Transaction
from refold.errors import PipelineError, RunError
from refold.files.layout import Layout
from refold.files.output.destination import FileDestination
from refold.formats.parquet.writer import ParquetOutput
from refold.storage.urls import locate
from support.outputs import SCHEMA, destination, fail, local, read, records, send, tree, write


@pytest.fixture
def out(tmp_path):
    return local(tmp_path)


def test_overwrite_replaces_a_file_and_leaves_nothing_else(out):
    write(records("old"), destination(out / "new/a.jsonl"))
    assert write(records("new"), destination(out / "new/a.jsonl")) == [[out / "new/a.jsonl"]]
    assert read(out) == records("new")
    assert tree(out) == ["new/a.jsonl"]


@pytest.mark.parametrize("name", ["deep/er/a.jsonl", "deep/er/folder"])
def test_a_failed_run_removes_the_folders_that_it_made(out, name):
    os.mkdir((out / "deep").path)
    fail(destination(out / name))
    assert tree(out) == ["deep/"]


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("a.b.jsonl", {}, ["a.b.jsonl", "a.b_1.jsonl", "a.b_2.jsonl"]),
        ("a.jsonl.gz", {}, ["a.jsonl.gz", "a_1.jsonl.gz", "a_2.jsonl.gz"]),
        ("a", {"single_file": True}, ["a", "a_1", "a_2"]),
        ("v1.2", {}, [f"v1.2{suffix}/part-000000.jsonl" for suffix in ("", "_1", "_2")]),
    ],
)
def test_create_takes_the_next_free_name(out, name, layout, expected):
    for run, path in enumerate(expected):
        assert write(records(str(run)), destination(out / name, mode="create", **layout)) == [[out / path]]
    assert tree(out) == expected
    assert [read(out / path) for path in expected] == [records(run) for run in "012"]


@pytest.mark.parametrize("name", ["a.jsonl", "folder"])
def test_append_keeps_the_old_records_first(out, name):
    runs = [[], records("1"), [], records("2")]
    for rows in runs:
        write(rows, destination(out / name, mode="append"))
    assert read(out) == records("1") + records("2")
    assert len(tree(out)) == (1 if "." in name else 2)


@pytest.mark.parametrize("batch_size", [1, 3, 4, 100])
def test_each_part_is_filled_to_the_limit(out, batch_size):
    rows = records("x", "abcdefghij")
    [files] = write(rows, destination(out, max_records_per_file=4), batch_size=batch_size)
    assert [read(file) for file in files] == [rows[:4], rows[4:8], rows[8:]]


@pytest.mark.parametrize("layout", [{"single_file": True}, {}, {"partition_by": "key"}, {"mode": "append"}])
def test_no_records_give_a_valid_file(out, layout):
    [[file]] = write([], FileDestination(out / "a", Layout(**layout), ParquetOutput(), SCHEMA))
    result = duckdb.read_parquet(file.path)
    assert (result.columns, result.fetchall()) == (SCHEMA.names, [])


def test_overwriting_a_folder_deletes_only_what_refold_would_write(out, tmp_path):
    write(records("old"), destination(out / "a", partition_by="key"))
    foreign = ["a/key=a/notes.txt", "a/old/part-000000.jsonl", "a/other.avro", "b/part-000000.jsonl"]
    for path in foreign:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    (tmp_path / "a/key=link").symlink_to(tmp_path / "b")
    write(records("new", "c"), destination(out / "a", partition_by=".key", mode="overwrite"))
    assert tree(out) == sorted([*foreign, "a/key=c/part-000000.jsonl", "a/key=link/part-000000.jsonl"])
    with pytest.raises(RunError, match="key=link is a link"):
        write(records("new", ["link"]), destination(out / "a", partition_by="key", mode="overwrite"))
    assert read(out / "a/key=c") == records("new", "c")


def test_appending_keeps_letter_cases_apart(out):
    for key in ("us", "US", "US", "us"):
        write(records("x", [key]), destination(out, partition_by="key", mode="append"))
    assert tree(out) == [f"key={key}/part-00000{n}.jsonl" for key in ("%55S", "us") for n in "01"]


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (pa.array([-5]), "-5"),
        (pa.array([True]), "true"),
        (pa.array([1.5]), "1.5"),
        (pa.array([Decimal("1.50")]), "1.50"),
        (pa.array([date(2018, 4, 6)]), "2018-04-06"),
        (
            pa.array([datetime(2018, 4, 6, tzinfo=UTC)], pa.timestamp("ms", "UTC")),
            "2018-04-06%2000%3A00%3A00.000",
        ),
        (pa.array([b"\0/"]), "%00%2F"),
        (pa.array([b"ab"], pa.binary(2)), "ab"),
        (pa.array([None]), "__HIVE_DEFAULT_PARTITION__"),
    ],
)
def test_folder_names_of_each_type(out, values, name):
    batch = pa.record_batch({"../k": values})
    to = destination(out, batch.schema, partition_by="../k")
    assert [part.folder for part in to.prepare(batch, fast=False)] == [f"%2E.%2Fk={name}"]


@pytest.mark.parametrize("seed", range(4))
def test_partitions_hold_their_records_in_order(out, seed):
    rng = random.Random(seed)
    rows = [{"run": rng.choice("xy"), "key": rng.choice("abc"), "n": n} for n in range(200)]
    to = pickle.loads(pickle.dumps(destination(out, partition_by=["run", "key"], max_records_per_file=25)))
    [files] = write(rows, to, batch_size=rng.randint(1, 90))
    assert read(out) == sorted(rows, key=lambda row: (row["run"], row["key"]))
    for file in files:
        [folder] = {f"run={row['run']}/key={row['key']}" for row in read(file)}
        assert file.parent == out / folder
        assert len(read(file)) <= 25


def test_more_partitions_than_a_process_may_open_files(out):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    rows = records("x", [f"{n:04}" for n in range(300)] * 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        [files] = write(rows, destination(out, partition_by="key"), batch_size=300)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(files) == 300
    assert read(out) == sorted(rows, key=lambda row: row["key"])


def test_bad_rows_are_counted_in_the_whole_batch(out, monkeypatch):
    def refuse_the_last(batch, fast):
        raise BadValuesError([len(batch) - 1], [f"bad {batch['key'][0]}"])

    to = destination(out, partition_by="key")
    monkeypatch.setattr(to.writer, "encode", refuse_the_last)
    with pytest.raises(BadValuesError) as raised:
        to.prepare(pa.RecordBatch.from_pylist(records("x", "abba"), SCHEMA), fast=False)
    assert (raised.value.rows, raised.value.reasons) == ([2, 3], ["bad b", "bad a"])


@pytest.mark.parametrize(
    ("layout", "at", "text"),
    [
        ({"partition_by": ["key", "kye"]}, ("partition_by", 1), "did you mean key"),
        ({"partition_by": ["key", ".key"]}, ("partition_by", 1), "named twice"),
        ({"partition_by": ".place.city"}, ("partition_by", 0), "with an `add` step"),
        ({"partition_by": "place"}, ("partition_by", 0), "of type record"),
        ({"partition_by": "key", "single_file": True}, ("single_file",), "writes a folder"),
        ({"max_records_per_file": 1, "single_file": True}, ("single_file",), "writes a folder"),
    ],
)
def test_wrong_layouts(out, layout, at, text):
    schema = SCHEMA.append(pa.field("place", pa.struct([("city", pa.string())])))
    with pytest.raises(PipelineError, match=text) as raised:
        destination(out, schema, **layout)
    assert [mistake.at for mistake in raised.value.mistakes] == [at]


def test_a_web_address_is_no_destination():
    with pytest.raises(PipelineError, match="can be read, but not written"):
        destination(locate("http://127.0.0.1/a.jsonl", Path(), {}))


def test_a_file_in_place_of_a_folder_and_the_reverse(out, tmp_path):
    (tmp_path / "file").write_text("keep")
    (tmp_path / "folder.jsonl").mkdir()
    for name, text in [("file", "is a file"), ("folder.jsonl", "is a folder"), ("file/a.jsonl", "Not a dir")]:
        with pytest.raises(RunError, match=f"cannot write {out / name}: .*{text}"):
            write(records("x"), destination(out / name))
    assert tree(out) == ["file", "folder.jsonl/"]


def test_a_link_stays_a_link_and_a_private_file_stays_private(out, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.jsonl"
    real.touch(0o600)
    link.symlink_to(real)
    write(records("x"), destination(local(link)))
    assert link.is_symlink()
    assert read(local(real)) == records("x")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_pipe_gets_the_records_of_a_committed_run_only(out):
    pipe, received = Path((out / "pipe").path), []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.extend(pipe.read_text().splitlines()), daemon=True)
    reader.start()
    fail(destination(local(pipe)))
    write(records("x", "a"), destination(local(pipe)))
    reader.join()
    assert received == ['{"run":"x","key":"a","n":0}']
    assert pipe.is_fifo()


def test_an_open_descriptor_is_written_not_replaced(tmp_path):
    with (tmp_path / "log").open("a") as log:
        for run in "12":
            write(records(run), destination(local(f"/dev/fd/{log.fileno()}")))
    assert read(local(tmp_path)) == records("1") + records("2")


def test_a_name_of_the_greatest_length(out):
    name = "x" * 249 + ".jsonl"
    write(records("x"), destination(out / name))
    assert tree(out) == [name]


def test_staged_records_are_never_found(out):
    write(records("old"), destination(out / "a"))
    with Transaction([]) as transaction:
        send(transaction, destination(out / "a"), records("new"))
        send(transaction, destination(out / "b.jsonl"), records("new"))
        assert read(out) == read(out / "**/*") == records("old")
        for hidden in (".*/*", "a/.refold-staging"):
            with pytest.raises(RunError):
                read(out / hidden)
