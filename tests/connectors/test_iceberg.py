"""What only Iceberg has. `test_lakes.py` covers the rest."""

import datetime as dt
import json
import shutil
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from refold.errors import PipelineError, RunError
from support.lakes import Iceberg

MERGE = {"mode": "merge", "key": ".id"}


@pytest.fixture
def lake(tmp_path):
    return Iceberg(tmp_path)


def add_deletes(lake, content, rows):
    """As an engine that merges on read would. pyiceberg writes none, so this takes its inner parts."""
    from pyiceberg import manifest, typedef

    table = lake.client()
    pq.write_table(rows, path := f"{table.location()}/data/deletes.parquet")
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=typedef.Record(),
        record_count=len(rows),
        file_size_in_bytes=1,
    )
    with pytest.MonkeyPatch.context() as patch, table.transaction() as transaction:
        patch.setattr(manifest.ManifestWriterV2, "content", lambda _: manifest.ManifestContent.DELETES)
        with transaction.update_snapshot().fast_append() as snapshot:
            snapshot.append_data_file(file)


def test_position_deletes_hide_their_rows(lake):
    lake.create(pa.table({"id": range(20_000)}))
    add_deletes(lake, "POSITION_DELETES", pa.table({"file_path": [*lake.files()] * 2, "pos": [1, 19_000]}))
    expected = [{"id": n} for n in range(20_000) if n not in (1, 19_000)]
    assert lake.read() == expected
    lake.write([{"id": 19_001}], **MERGE)
    assert lake.records() == expected


def test_equality_deletes_are_refused_by_name(lake):
    lake.create(pa.table({"id": [1, 2]}))
    add_deletes(lake, "EQUALITY_DELETES", pa.table({"id": [1]}))
    for attempt in (lake.read, lambda: lake.write([{"id": 1}], **MERGE)):
        with pytest.raises(RunError, match="uses equality deletes"):
            attempt()


def test_fields_are_found_by_their_ids(lake):
    lake.create(pa.table({"id": [1], "a": ["kept"], "b": ["dropped"]}))
    lake.client().update_schema().delete_column("b").commit()
    lake.client().update_schema().rename_column("a", "b").commit()
    lake.write([{"id": 2, "a": "new"}], mode="append")
    assert lake.read() == [{"id": 1, "b": "kept", "a": None}, {"id": 2, "b": None, "a": "new"}]


def test_types_that_refold_holds_otherwise_stay(lake):
    tag, at = uuid4(), dt.time(1, 2, 3, 4)
    numbered = pa.array([[(1, "a")]] * 2, pa.map_(pa.int64(), pa.string()))
    columns = {"id": [1, 2], "tag": pa.array([tag.bytes] * 2, pa.uuid()), "map": numbered, "at": [at] * 2}
    lake.create(table := pa.table(columns))
    assert lake.read()[0] == {"id": 1, "tag": str(tag), "map": [{"key": 1, "value": "a"}], "at": at}
    lake.write(lake.read()[:1], **MERGE)
    assert lake.records() == table.to_pylist()


def test_a_null_typed_field_is_text_once_another_tool_has_written(lake):
    lake.write([{"id": 1, "x": None}])
    lake.append(pa.table({"id": [2], "x": ["a"]}))
    lake.write([{"id": 2, "x": "b"}], **MERGE)
    assert lake.records() == [{"id": 1, "x": None}, {"id": 2, "x": "b"}]


def test_a_folder_is_named_in_three_ways(lake):
    lake.write([{"id": 1}], table="plain")
    for place in ({"path": "lake", "format": "iceberg"}, {"path": f"iceberg://{lake.folder}/lake"}):
        assert lake.read(table="default.plain", **place) == [{"id": 1}]
    with pytest.raises(RunError, match="no such table\n  did you mean plain"):
        lake.read(table="plane")


def test_the_copy_of_a_folder_does_not_change_the_original(lake):
    lake.write([{"id": 1}])
    shutil.copytree(lake.folder / "lake", lake.folder / "copy")
    with pytest.raises(RunError, match="outside the catalog's folder"):
        lake.write([{"id": 2}], path="iceberg://copy", mode="overwrite")


@pytest.mark.parametrize("table", ["../t", "a/b", "shop.", ""])
def test_a_name_is_no_path(lake, table):
    with pytest.raises(PipelineError, match="a table is named"):
        lake.write([{"id": 1}], table=table)


@pytest.mark.parametrize("setting", [{"s3.secret-access-key": "hunter2"}, {"uri": "sqlite://me:hunter2@/x"}])
def test_a_secret_is_not_written_out(lake, setting):
    (lake.folder / "refold.yaml").write_text(
        json.dumps({"profiles": {"p": {"connections": {"lake": setting}}}})
    )
    with pytest.raises(PipelineError, match=r"\$\{env:NAME\}") as raised:
        lake.pipeline([{"id": 1}]).run(profile="p")
    assert "hunter2" not in str(raised.value)


def test_a_table_keeps_its_partition_transform(lake):
    pytest.importorskip("pyiceberg_core")
    days = [{"id": day, "at": dt.datetime(2024, 1, day, 12)} for day in (1, 2)]
    lake.create(pa.Table.from_pylist(days).slice(0, 0))
    lake.client().update_spec().add_field("at", "day").commit()
    lake.write(days)
    lake.write(later := [{"id": 3, "at": dt.datetime(2024, 1, 2, 13)}], mode="overwrite_partitions")
    assert lake.records() == lake.read() == days[:1] + later
