"""What only Delta has. `test_lakes.py` covers the rest."""

import datetime as dt
import errno
import json
import struct
import zlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from refold.connectors.tables import _delta_files, _lake_writing
from refold.errors import PipelineError, RunError
from support.lakes import Delta, deltalake

MERGE = {"mode": "merge", "key": ".id"}


@pytest.fixture
def lake(tmp_path):
    return Delta(tmp_path)


def actions(lake, kind):
    lines = (lake.folder / "t/_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def commit(lake, *actions):
    file = lake.folder / "t/_delta_log" / f"{lake.client().version() + 1:020}.json"
    file.write_text("".join(json.dumps(action) + "\n" for action in actions))


def test_a_table_is_known_by_its_log_and_a_run_is_one_version(lake):
    lake.write([{"id": 1}])
    lake.write([{"id": 2}], format=None, mode="append")
    assert lake.read(format=None) == [{"id": 1}, {"id": 2}]
    assert lake.client().version() == 1
    assert not list(lake.folder.glob("t/_refold*"))
    with pytest.raises(RunError, match="is a Delta table, which cannot be read as files"):
        lake.read(format=None, path="t/*.parquet")


def test_a_deletion_vector_hides_its_rows(lake):
    from pyroaring import BitMap64

    table = pa.table({"id": [0, 1, 2]})
    deltalake.write_deltalake(lake.folder / "t", table, configuration={"delta.enableDeletionVectors": "true"})
    bitmap, file = struct.pack("<i", 1681511377) + BitMap64([1]).serialize(), actions(lake, "add")
    content = b"\1" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (lake.folder / f"t/deletion_vector_00000000-0000-0000-0000-{0:012}.bin").write_bytes(content)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
    with_vector = file | {"deletionVector": vector | {"cardinality": 1}}
    commit(lake, {"remove": {"path": file["path"], "dataChange": True}}, {"add": with_vector})
    assert lake.read() == [{"id": 0}, {"id": 2}]
    lake.write([{"id": 2, "x": 1}], **MERGE)
    assert lake.read() == [{"id": 0, "x": None}, {"id": 2, "x": 1}]


def test_mapped_columns_are_read_by_their_names(lake):
    table = pa.table({"id": [1], "a b": [{"c": 2}]})
    deltalake.write_deltalake(lake.folder / "t", table, configuration={"delta.columnMapping.mode": "name"})
    assert "id" not in pq.read_schema(*lake.files()).names
    lake.write(table, mode="append")
    assert lake.read() == table.to_pylist() * 2


@pytest.mark.parametrize("feature", ["typeWidening", "yetToCome"])
def test_a_feature_that_the_library_lacks_is_named(lake, feature):
    lake.write([{"id": 1}])
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    commit(lake, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    for attempt in (lake.reading().run, lake.pipeline([{"id": 2}], mode="append").check):
        with pytest.raises(RunError, match=f"(?i){feature}"):
            attempt()


def test_a_file_outside_the_table_is_not_read(lake):
    lake.write([{"id": 1}])
    commit(lake, {"add": actions(lake, "add") | {"path": (lake.folder / "in.parquet").as_uri()}})
    with pytest.raises(RunError, match="files outside its folder"):
        lake.read()


def test_sparks_96_bit_timestamps(lake):
    table = pa.table({"id": [1], "in": [{"at": dt.datetime(9999, 12, 31, 1, 2, 3, 4, dt.UTC)}]})
    lake.create(table)
    pq.write_table(table, *lake.files(), use_deprecated_int96_timestamps=True, store_schema=False)
    assert lake.read() == table.to_pylist()


def test_the_change_feed_has_just_what_a_merge_changed(lake):
    table = pa.table({"id": [1, 2, 3]})
    deltalake.write_deltalake(lake.folder / "t", table, configuration={"delta.enableChangeDataFeed": "true"})
    lake.write([{"id": 2}], **MERGE)
    assert set(pa.table(lake.client().load_cdf(1))["id"].to_pylist()) == {2}


def test_a_broken_constraint_is_named(lake):
    lake.write([{"id": 1}])
    lake.client().alter.add_constraint({"positive": "id > 0"})
    for how in ({"mode": "append"}, MERGE, {"mode": "overwrite"}):
        with pytest.raises(RunError, match=r"positive|id > 0"):
            lake.write([{"id": 2}, {"id": -1.5}], **how)
    assert lake.records() == [{"id": 1}]


@pytest.mark.parametrize("again", [{"partition_by": "p"}, {}])
def test_an_empty_partition_value_is_not_made_null(lake, again):
    lake.write([{"id": 1, "p": "a"}], partition_by="p")
    with pytest.raises(RunError, match='Delta reads a partition "" as null'):
        lake.write([{"id": 2, "p": ""}], mode="append", **again)


def test_a_partition_that_no_reader_could_parse_is_a_bad_record(lake):
    with pytest.raises(RunError, match=r"(?s)record 2.*no partition of the year 10183"):
        lake.write(pa.table({"id": [1, 2], "p": pa.array([None, 3_000_000], pa.date32())}), partition_by="p")


def test_a_partition_may_be_longer_than_a_folders_name(lake):
    lake.write(records := [{"id": n, "p": "é" * 100 + str(n)} for n in (1, 2)], partition_by="p")
    assert lake.records() == lake.read() == records


def test_many_partitions_are_overwritten_at_once(lake):
    lake.write([{"id": 0, "p": -1}, {"id": 0, "p": 7}], partition_by="p")
    lake.write([{"id": 1, "p": p} for p in range(600)], mode="overwrite_partitions")
    assert [record["id"] for record in lake.records()] == [0] + [1] * 600


@pytest.mark.parametrize(
    ("records", "cause"),
    [([{"id": dt.time(1)}], "cannot hold the time"), ([{"id": 1, "ID": 1}], "for one field")],
)
def test_check_refuses_what_delta_cannot_hold(lake, records, cause):
    with pytest.raises((PipelineError, RunError), match=cause):
        lake.pipeline(records).check()


def test_a_table_and_plain_files_never_share_a_folder(lake):
    pipeline = lake.pipeline([{"id": 1}])
    pipeline.document.data["to"] = [lake.keys, "t/x.parquet"]
    with pytest.raises(PipelineError, match="lies in the table"):
        pipeline.run()
    lake.write([{"id": 1}], format="parquet")
    with pytest.raises(RunError, match="holds other data"):
        lake.write([{"id": 1}], mode="overwrite")


@pytest.mark.parametrize(
    "values",
    [
        [-(2**63), 2**63 - 1],
        ["", "é" * 300],
        ['a"', "é"],
        [False, True],
        [-0.5, float("inf")],
        [Decimal("-0.000000001"), Decimal("12345678901234567890.123456789")],
        [dt.date.min, dt.date.max],
        [dt.datetime(1969, 1, 1, 0, 0, 0, 999), dt.datetime(2024, 1, 1, 0, 0, 0, 1)],
        [dt.datetime(1969, 1, 1, 0, 0, 0, 999, dt.UTC), dt.datetime(2024, 1, 1, 0, 0, 0, 1, dt.UTC)],
        [dt.datetime.min, dt.datetime.max],
    ],
)
def test_a_files_statistics_hide_no_record_from_other_readers(lake, values):
    lake.write([{"tags": [1], "id": n, "x": x, "in": {"x": x}} for n, x in enumerate([*values, None])])
    files = lake.client().to_pyarrow_dataset()
    for field in (pc.field("x"), pc.field("in", "x")):
        tests = [*(field == pa.scalar(x, files.schema.field("x").type) for x in values), field.is_null()]
        assert [files.to_table(filter=test)["id"].to_pylist() for test in tests] == [[0], [1], [2]]


def test_a_file_has_statistics(lake):
    at = dt.datetime(2024, 1, 1, 0, 0, 0, 1500, dt.UTC)
    lake.write([{"id": 1, "tags": [1], "in": {"a.b": "x"}, "at": at}, {"id": 2}])
    assert json.loads(actions(lake, "add")["stats"]) == {
        "numRecords": 2,
        "minValues": {"id": 1, "in": {"a.b": "x"}, "at": "2024-01-01T00:00:00.001Z"},
        "maxValues": {"id": 2, "in": {"a.b": "x"}, "at": "2024-01-01T00:00:00.002Z"},
        "nullCount": {"id": 0, "in": {"a.b": 1}, "at": 1},
    }


@pytest.mark.parametrize("how", [MERGE, {"mode": "overwrite"}, {"mode": "overwrite_partitions"}])
def test_an_append_only_table_loses_no_record(lake, how):
    table, settings = pa.table({"id": [1], "p": [1]}), {"delta.appendOnly": "true"}
    deltalake.write_deltalake(lake.folder / "t", table, partition_by="p", configuration=settings)
    with pytest.raises(RunError, match=r"(?i)append.?only"):
        lake.write(table, **how)


@pytest.mark.parametrize("more", [{}, {"new": 1}])
@pytest.mark.parametrize("how", [MERGE, {"mode": "overwrite"}, {"mode": "overwrite_partitions"}])
def test_a_file_that_the_library_cannot_remove_is_not_left_beside_its_successor(lake, how, more):
    lake.write([{"id": 1, "p": "é"}], partition_by="p")
    (lake.folder / "t/p=%C3%A9").rename(lake.folder / "t/p=é")
    log = lake.folder / "t/_delta_log" / f"{0:020}.json"
    log.write_text(log.read_text().replace("%25C3%25A9", "é"))
    with pytest.raises(RunError, match="cannot remove its file p=é"):
        lake.write([{"id": 1, "p": "é"} | more], **how)
    assert lake.read() == [{"id": 1, "p": "é"}]


def test_an_overwrite_keeps_the_tables_properties_and_adds_the_features_that_it_needs(lake):
    settings = {"delta.checkpointInterval": "2"}
    deltalake.write_deltalake(lake.folder / "t", pa.table({"id": [1]}), configuration=settings)
    for new in ({"id": 1, "x": "a"}, {"id": 2, "x": dt.datetime(2024, 1, 1)}):
        lake.write([new], mode="overwrite")
        assert lake.records() == [new]
    assert lake.client().metadata().configuration == settings
    assert lake.client().protocol().reader_features == ["timestampNtz"]
    assert list(lake.folder.glob("t/_delta_log/*.checkpoint.parquet"))


def test_a_first_load_that_fails_leaves_no_data_and_can_be_run_again(lake, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    records = [{"id": n, "p": n} for n in range(20)]
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(_delta_files, "_statistics", full)
        lake.write(records, partition_by="p")
    assert not list(lake.folder.glob("t/**/*.parquet"))
    lake.write(records, partition_by="p")
    assert lake.records() == records
    assert not list(lake.folder.glob("t/_refold*"))


def test_a_table_that_another_writer_makes_first_is_left_alone(lake, monkeypatch):
    commit = _lake_writing._Output.commit

    def outrun(self, key):
        lake.create(pa.table({"id": [2]}))
        commit(self, key)

    monkeypatch.setattr(_lake_writing._Output, "commit", outrun)
    with pytest.raises(RunError, match=r"another writer|already exists"):
        lake.write([{"id": 1}], mode="append")
    assert lake.records() == [{"id": 2}]


@pytest.mark.parametrize(
    ("values", "kind"),
    [([1, -2], pa.int16()), ([0.1, 1e30], pa.float32()), ([Decimal("1.50"), 0], pa.decimal128(9, 2))],
)
def test_a_merge_keeps_types_and_partitions_that_refold_would_not_make(lake, values, kind):
    required = pa.struct([pa.field("a", pa.int8(), False)])
    columns = {
        "id": [1, 2, 3],
        "p": pa.array([*values, values[0]], kind),
        "in": pa.array([None, {"a": 1}, None], required),
        "a map": pa.array([[(1, "a")], None, []], pa.map_(pa.int64(), pa.string())),
    }
    deltalake.write_deltalake(lake.folder / "t", table := pa.table(columns), partition_by="p")
    lake.write(table.slice(0, 1), **MERGE)
    lake.write(table.slice(1, 1), mode="overwrite_partitions")
    assert lake.records() == table.to_pylist()
    assert len(lake.files()) == 2


def test_a_partition_of_nulls_gets_a_type(lake):
    lake.write([{"id": 1, "p": None}], partition_by="p")
    lake.write([{"id": 2, "p": "a"}], **MERGE)
    assert lake.records() == lake.read() == [{"id": 1, "p": None}, {"id": 2, "p": "a"}]
