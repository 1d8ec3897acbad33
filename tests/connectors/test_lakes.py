"""What holds for Delta and Iceberg alike. Tables are read back by their own clients."""

import datetime as dt
import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from avpath.arrow.wording import dotted
from refold.connectors.tables import _lake_writing
from refold.errors import PipelineError, RunError
from refold.planning.sources import open_reader
from refold.plugins.source_conformance import SourceConformance, records_of
from refold.runs.history.recording import RunRequest
from refold.server.confinement import ForbiddenPathError, confine
from refold.testing.sink_conformance import SinkConformance
from support.lakes import Delta, Iceberg, SqlCatalog, by_id, deltalake
from support.pipelines import json_lines, pipeline_of, refold
from support.s3 import ACCESS_KEY, SECRET_KEY
from support.server import client_of
from support.streams import NUMBERS, numbers, push, save, status

MERGE = {"mode": "merge", "key": ".id"}
KEEPING = pytest.mark.parametrize("how", [{"mode": "append"}, MERGE], ids=["append", "merge"])
ROLLING = {"roll_every": "1ms"}
POINT = pa.struct([("a", pa.int64())])
NOON = dt.datetime(2024, 5, 1, 12, 0, 0, 123456)


@pytest.fixture(params=[Delta, Iceberg])
def lake(request, tmp_path):
    return request.param(tmp_path)


def reader_of(pipeline, *profile):
    graph = pipeline.graph(*profile)
    return open_reader(next(iter(graph.nodes.values())).source, graph, None)


def column(first, values, kind=None):
    return pa.table({"id": range(first, first + len(values)), "x": pa.array(values, kind)})


class TestDeltaSink(SinkConformance):
    kind, merges = Delta, True

    def to(self, folder, name):
        return self.kind(folder, name).keys

    def records(self, folder, name):
        return self.kind(folder, name).records()

    def ids(self, folder, name):
        return [record["id"] for record in self.records(folder, name)]


class TestIcebergSink(TestDeltaSink):
    kind = Iceberg


class TestSource(SourceConformance):
    cursor = "id"

    @pytest.fixture
    def records(self):
        return [{"id": n, "tags": ["a"] * n, "at": {"city": f"c{n}"}} for n in range(6)]

    @pytest.fixture
    def reader(self, lake, records):
        lake.create(pa.Table.from_pylist(records[:2]))
        for start in (2, 4):
            lake.append(pa.Table.from_pylist(records[start : start + 2]))
        return reader_of(lake.reading())

    def test_a_cursor_skips_older_files(self, reader, records):
        assert records_of(reader.since(("id",), pa.scalar(3))) == records[2:]

    def test_later_commits_do_not_show(self, lake, reader, records):
        copy = pickle.loads(pickle.dumps(reader))
        lake.write([{"id": 9}], mode="overwrite")
        assert records_of(copy) == records


def test_a_cursor_of_microseconds_loses_nothing(lake):
    lake.create(column(0, [NOON - dt.timedelta(1)]))
    lake.append(column(1, [NOON]))
    lake.append(column(2, [None, NOON - dt.timedelta(1)]))
    assert [each["id"] for each in records_of(reader_of(lake.reading()).since(("x",), pa.scalar(NOON)))] == [
        1,
        2,
        3,
    ]


def test_every_type_survives_a_round_trip(lake):
    values = {
        "id": pa.array([1, 2], pa.int32()),
        "float": pa.array([0.1, None], pa.float32()),
        "wide": pa.array([Decimal("-1.50"), None], pa.decimal256(50, 2)),
        "fixed": pa.array([b"\xff\0", None], pa.binary(2)),
        "day": [NOON.date(), None],
        "local": pa.array([NOON, None], pa.timestamp("ns")),
        "utc": pa.array([NOON.replace(microsecond=0), None], pa.timestamp("ms", "UTC")),
        'a "b".c`': [[{"deep": [[1], None, []]}, None], []],
        "map": pa.array([[("k", {"v": True})], []], pa.map_(pa.string(), pa.struct([("v", pa.bool_())]))),
        "nothing": [None, None],
        "empty": [[], None],
    }
    for how in ({}, MERGE, {"mode": "overwrite"}):
        lake.write(table := pa.table(values), **how)
        assert lake.records() == lake.read() == table.to_pylist()


@pytest.mark.parametrize("kind", [pa.list_(POINT), pa.map_(pa.string(), POINT)])
def test_null_is_not_empty(lake, kind):
    """pyiceberg's own scan cannot tell."""
    lake.write(table := column(0, [None, [], None], kind))
    lake.write(table.slice(2), **MERGE)
    assert lake.read() == table.to_pylist()


@pytest.mark.parametrize("how", [{}, MERGE])
@pytest.mark.parametrize(
    ("values", "kind"), [([1000, 1001], pa.timestamp("ns")), ([1, 10**40], pa.decimal256(50, 0))]
)
def test_a_value_that_the_table_would_change_is_a_bad_record(lake, values, kind, how):
    pipeline = lake.pipeline(column(1, values, kind), **how)
    with pytest.raises(RunError, match=r"(?s)record 2.*does not fit"):
        pipeline.run()
    pipeline.document.data["rejects"] = "rejects.jsonl"
    assert pipeline.run().rejected == 1
    assert [record["id"] for record in lake.records()] == [1]


def test_check_refuses_a_type_that_no_table_has(lake):
    (lake.folder / "in.jsonl").write_text("".join(json.dumps({"id": 1, "x": x}) + "\n" for x in (1, "a")))
    pipeline = lake.pipeline([{"id": 1}])
    pipeline.document.data["from"] = "in.jsonl"
    with pytest.raises((PipelineError, RunError), match=r"union in \.x"):
        pipeline.check()


def test_without_a_mode_no_record_is_dropped(lake):
    lake.write([{"id": 1}])
    for call in ("check", "run"):
        with pytest.raises(RunError, match="would drop its records"):
            getattr(lake.pipeline([{"id": 2}]), call)()
    assert lake.records() == [{"id": 1}]


def test_overwrite_takes_the_new_columns_and_partitions(lake):
    lake.write([{"id": 1, "x": "a", "p": 1, "gone": 1, "in": {"a": 1, "b": 1}}], partition_by="p")
    lake.write(
        new := [{"x": 1.5, "id": 2, "p": 2, "q": "b", "in": {"b": 2}}], mode="overwrite", partition_by="q"
    )
    assert lake.records() == lake.read() == new
    assert lake.arrow().column_names == list(new[0])
    assert all("/q=b/" in file for file in lake.files())


@KEEPING
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pa.array([1], pa.int32()), [2**40]),
        ([1], [0.5]),
        (pa.array([0.5], pa.float32()), [0.1]),
        ([Decimal("1.5")], [Decimal("100.25")]),
        ([None], ["a"]),
        ([None], [{"a": [1]}]),
        ([[], None, [None]], [[1]]),
        ([{"a": None}], [{"a": 1}]),
        (["a"], [None]),
    ],
)
def test_types_widen(lake, old, new, how):
    lake.write(first := column(0, old), **how)
    lake.write(second := column(5, new), **how)
    assert lake.records() == lake.read() == first.to_pylist() + second.to_pylist()


@KEEPING
def test_fields_come_and_go_at_any_depth_and_no_file_is_written_again(lake, how):
    lake.write([{"id": 1, "old": 1, "in": [{"a": 1}]}], **how)
    before = lake.files()
    lake.write([{"id": 2, "in": [{"b": "x"}], "new": {"c": True}}], **how)
    assert (
        lake.records()
        == lake.read()
        == [
            {"id": 1, "old": 1, "in": [{"a": 1, "b": None}], "new": None},
            {"id": 2, "old": None, "in": [{"a": None, "b": "x"}], "new": {"c": True}},
        ]
    )
    assert before < lake.files()


@KEEPING
def test_a_widening_that_changes_a_stored_value_is_refused(lake, how):
    lake.write(first := column(0, [2**53 + 1]), **how)
    with pytest.raises(RunError, match="9007199254740993"):
        lake.write(column(1, [0.5]), **how)
    assert lake.records() == first.to_pylist()


@KEEPING
def test_another_tools_columns_stay_as_they_are_declared(lake, how):
    schema = pa.schema([pa.field("id", pa.int32(), False), pa.field("x", pa.string(), False)])
    lake.create(pa.table({"id": [1], "x": ["a"]}, schema))
    lake.write([{"id": 2, "x": "b"}], **how)
    with pytest.raises(RunError, match=r"null.*\bx\b|\.x: null"):
        lake.write([{"id": 3, "x": "c"}, {"id": 4, "x": None}], **how)
    assert lake.records() == [{"id": 1, "x": "a"}, {"id": 2, "x": "b"}]
    assert lake.arrow().schema.field("id") == schema.field("id")


@pytest.mark.parametrize(
    "values",
    [
        ["o'k\\", "a/b %20é=", "..", None],
        [-1, 0, 2**40, None],
        [True, False, None],
        [NOON.date(), dt.date(1, 1, 1), None],
        [NOON, NOON.replace(microsecond=0), None],
        [NOON.replace(tzinfo=dt.UTC), NOON.replace(microsecond=0, tzinfo=dt.UTC), None],
    ],
)
def test_overwrite_partitions_replaces_just_those_written(lake, values):
    lake.write(first := column(0, values), partition_by="x")
    lake.write(second := column(10, [values[0], None], first["x"].type), mode="overwrite_partitions")
    lake.write(first.slice(0, 0), mode="overwrite_partitions")
    assert lake.records() == lake.read() == first.to_pylist()[1:-1] + second.to_pylist()


def test_overwrite_partitions_with_a_wider_type(lake):
    lake.write(
        [{"id": n, "p": p, "q": 1, "x": 1} for n, p in enumerate(["a", "b", None])], partition_by=["p", "q"]
    )
    lake.write([{"id": 3, "p": "a", "q": 1, "x": 0.5}], mode="overwrite_partitions")
    assert [(each["id"], each["x"]) for each in lake.records()] == [(1, 1), (2, 1), (3, 0.5)]


@pytest.mark.parametrize("order", [".id", ".at"])
def test_a_merge_moves_a_key_and_leaves_other_partitions(lake, order):
    how = MERGE | {"partition_by": "p", "order": order, "delete": '.p === "gone"'}
    lake.write([{"id": n, "p": p, "at": "2024-01-01"} for n, p in enumerate("abc")], **how)
    untouched = {file for file in lake.files() if "p=b" in file}
    lake.write([{"id": 0, "p": "z", "at": "2024-01-02"}, {"id": 2, "p": "gone", "at": "2024-01-02"}], **how)
    assert [(each["id"], each["p"]) for each in lake.records()] == [(0, "z"), (1, "b")]
    assert untouched < lake.files()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "append", "partition_by": "id"}, "it is partitioned by nothing"),
        ({"mode": "overwrite_partitions"}, "no partitions to overwrite"),
        ({"partition_by": "idd"}, "did you mean id"),
        ({"partition_by": "x"}, "x is double, which cannot name a partition"),
    ],
)
def test_check_finds_wrong_partitions(lake, settings, cause):
    lake.write(column(0, [0.5]))
    with pytest.raises((PipelineError, RunError), match=cause):
        lake.pipeline(column(0, [0.5]), **settings).check()


def test_a_missing_table_is_named_and_nothing_is_made(lake):
    with pytest.raises(RunError, match=r"cannot read .*(no Delta table|no catalog.db)"):
        lake.reading().run()
    lake.pipeline([{"id": 1}]).check()
    assert {path.name for path in lake.folder.iterdir()} == {"in.parquet"}


@pytest.mark.parametrize("how", [{"mode": "overwrite"}, MERGE, {"mode": "append"}])
def test_only_an_append_passes_another_writer(lake, how, monkeypatch):
    lake.write([{"id": 1}])
    commit = _lake_writing._Output.commit

    def outrun(self, key):
        lake.append(pa.table({"id": [2]}))
        commit(self, key)

    monkeypatch.setattr(_lake_writing._Output, "commit", outrun)
    if how["mode"] == "append":
        lake.write([{"id": 2}], **how)
    else:
        with pytest.raises(RunError, match="another writer changed it"):
            lake.write([{"id": 2}], **how)
    assert [each["id"] for each in lake.records()] == [1, 2, 2][: 2 + (how["mode"] == "append")]


@pytest.mark.parametrize("path", ["{}/x.parquet", "{}/p=1", "{}/more/x.jsonl", "{}"])
def test_no_file_output_lands_in_a_table(lake, path):
    lake.write([{"id": 1, "p": 1}], partition_by="p")
    pipeline = lake.pipeline([{"id": 2}])
    table = "t" if isinstance(lake, Delta) else "lake/shop/t"
    pipeline.document.data["to"] = {"path": path.format(table), "format": "parquet", "mode": "overwrite"}
    before = set(lake.folder.rglob("*"))
    with pytest.raises((PipelineError, RunError), match=f"{type(lake).__name__} table"):
        pipeline.run()
    assert set(lake.folder.rglob("*")) == before


def test_a_merge_leaves_one_record_of_a_key_that_was_appended_twice(lake):
    lake.write([{"id": 1, "x": "a"}, {"id": 1, "x": "b"}, {"id": 2, "x": "c"}])
    lake.write([{"id": 3, "x": "d"}], mode="append")
    lake.write([{"id": 1, "x": "new"}], **MERGE)
    assert lake.records() == [{"id": 1, "x": "new"}, {"id": 2, "x": "c"}, {"id": 3, "x": "d"}]


def test_a_merge_into_some_files_takes_any_name_and_new_fields(lake):
    name = 'a "b".c`'
    for n in (1, 2):
        lake.write([{"id": n, name: n, "in": [{"a": 1}], "nothing": None, "later": None}], mode="append")
    lake.write(
        [{"id": 2, name: 2, "in": [{"b": "x"}], "New": 5, "later": "y"}],
        mode="merge",
        key=[".id", dotted(name)],
    )
    assert (
        lake.records()
        == lake.read()
        == [
            {"id": 1, name: 1, "in": [{"a": 1, "b": None}], "nothing": None, "later": None, "New": None},
            {"id": 2, name: 2, "in": [{"a": None, "b": "x"}], "nothing": None, "later": "y", "New": 5},
        ]
    )


def test_scattered_records_make_one_file_a_partition(lake, monkeypatch):
    monkeypatch.setattr("refold.connectors.tables._lake_files._HELD_BYTES", 100_000)
    ids = np.arange(100_000)
    lake.write(table := pa.table({"id": ids, "p": ids % 50}), partition_by="p")
    assert len(lake.files()) == 50
    assert lake.arrow().sort_by("id").cast(table.schema) == table


@pytest.mark.parametrize("sought", [0, 1 << 20])
@pytest.mark.parametrize("key", [[".id"], [".a", ".b"], [".id + 1"]])
def test_a_merge_finds_its_rows_in_any_batch_of_any_file(lake, key, sought, monkeypatch):
    monkeypatch.setattr(_lake_writing, "_SOUGHT_BYTES", sought)
    monkeypatch.setattr(_lake_writing, "_CHUNK_BYTES", 300_000)

    def rows(ids, seq):
        return pa.table({"id": ids, "a": ids // 7, "b": ids % 7, "seq": np.full(len(ids), seq)})

    for start in (0, 20_000, 40_000):
        lake.write(rows(np.arange(start, start + 20_000), 1), mode="append")
    before, newer = lake.files(), np.array([0, 16_383, 16_384, 40_001, 59_999, 60_000])
    changes = pa.concat_tables([rows(newer, 2), rows(np.array([20_000]), 0)])
    lake.write(changes, mode="merge", key=key, order=".seq")
    stored = lake.arrow().sort_by("id")
    assert stored["id"].to_pylist() == list(range(60_001))
    assert np.flatnonzero(stored["seq"].to_numpy() != 1).tolist() == newer.tolist()
    assert len(before & lake.files()) == 1


def test_a_delete_need_not_fit_the_table(lake):
    schema = pa.schema([("id", pa.int32()), pa.field("x", pa.string(), False)])
    lake.create(pa.table({"id": [1, 2], "x": ["a", "b"]}, schema))
    lake.write([{"id": 1, "x": None}, {"id": 2**40, "x": None}], delete=".id > 0", **MERGE)
    assert lake.records() == [{"id": 2, "x": "b"}]


def test_a_failure_before_the_commit_leaves_no_file(lake):
    lake.write([{"id": 1}])
    (other := type(lake)(lake.folder, "other")).write([{"id": 2**53 + 1}])
    pipeline = lake.pipeline([{"id": 0.5}])
    pipeline.document.data["to"] = [each.keys | {"mode": "append"} for each in (lake, other)]
    before = set(lake.folder.rglob("*.parquet"))
    with pytest.raises(RunError, match="9007199254740993"):
        pipeline.run()
    assert set(lake.folder.rglob("*.parquet")) == before


# The process dies once the library has taken records, and once more just after it has committed.
KILLED = """
import os, signal, sys
from refold.cli.main import main
from avpath.arrow.wording import dotted
from refold.connectors.tables._lake_writing import Load, _Output

owner, name = (Load, "converted") if sys.argv.pop() == "writing" else (_Output, "commit")
method = getattr(owner, name)

def writing(*arguments):
    yield from method(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

def committed(*arguments):
    method(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, writing if owner is Load else committed)
main()
"""


@pytest.mark.parametrize("point", ["writing", "committed"])
def test_a_killed_first_load_and_its_rerun_store_each_record_once(lake, point):
    pipeline = lake.pipeline([{"id": 1}], mode="append")
    (lake.folder / "p.yaml").write_text(json.dumps(pipeline.document.data))
    command = [sys.executable, "-c", KILLED, "run", "p.yaml", point]
    environment = os.environ | {"TMPDIR": str(lake.folder)}
    assert subprocess.run(command, cwd=lake.folder, env=environment).returncode == -signal.SIGKILL
    assert refold("run", "p.yaml", cwd=lake.folder).returncode == 0
    assert lake.records() == [{"id": 1}]


def test_an_incremental_run_reads_each_record_once(lake):
    pipeline = lake.reading(incremental=".x")
    pipeline.document.data["to"] = {"path": "out.jsonl", "mode": "append"}
    for first, values in ((0, [1, 2]), (2, [2, 3])):
        lake.write(column(first, values), mode="append")
        pipeline.run()
    assert [record["id"] for record in json_lines(lake.folder / "out.jsonl")] == [0, 1, 2, 3]


def test_a_stream_keeps_a_table_current(lake):
    save(lake.folder, f"{NUMBERS}steps: [add: {{id: .n % 2}}]\nto: {json.dumps(lake.keys | MERGE | ROLLING)}")
    with client_of(lake.folder) as client:
        for n in (1, 2, 3):
            push(client, "numbers", numbers(n))
            status(client, lag={"numbers": 0})
    assert [(record["id"], record["n"]) for record in lake.records()] == [(0, 2), (1, 3)]


def test_normalize_writes_sibling_tables(lake):
    lake.write([{"id": 1, "tags": ["a"]}], normalize=".id")
    assert [record["value"] for record in type(lake)(lake.folder, "t_tags").records()] == ["a"]
    lake.write([{"id": 2}], normalize=".id", mode="overwrite")
    assert (lake.records(), type(lake)(lake.folder, "t_tags").records()) == ([{"id": 2}], [])


@pytest.mark.parametrize("side", ["from", "to"])
@pytest.mark.parametrize(
    "path", ["inside", "../out", "link", "s3://bucket/t", "iceberg://out", "iceberg:///out"]
)
def test_the_server_confines_a_table(lake, side, path):
    (served := lake.folder / "served").mkdir()
    (served / "link").symlink_to(lake.folder)
    keys = lake.keys | {"path": "${path}", "format": type(lake).__name__.lower()}
    keys |= {"table": "t"} if path.startswith("iceberg") else {}
    data = {"parameters": {"path": "t"}, "from": "in.jsonl", "to": "out.jsonl", side: keys}
    with (
        nullcontext()
        if path == "inside"
        else pytest.raises((ForbiddenPathError, PipelineError), match=r"may not use|needs a catalog")
    ):
        confine(pipeline_of(json.dumps(data), served), RunRequest(parameters={"path": path}), served)


def test_a_folder_with_odd_signs(lake):
    (folder := lake.folder / "a b%20é").mkdir()
    (odd := type(lake)(folder)).write([{"id": 1}])
    assert odd.read() == [{"id": 1}]
    assert [path.name for path in lake.folder.iterdir()] == [folder.name]


def test_without_the_extra_the_error_says_how_to_install_it(lake):
    lake.pipeline([{"id": 1}])
    (lake.folder / "p.yaml").write_text(json.dumps({"from": "in.parquet", "to": lake.keys}))
    code = "import sys; sys.modules.update(deltalake=None, pyiceberg=None); import refold.__main__"
    result = subprocess.run(
        [sys.executable, "-c", code, "run", "p.yaml"], cwd=lake.folder, capture_output=True
    )
    assert b"pip install 'refold[tables]'" in result.stderr


def test_on_s3(lake, s3_server, monkeypatch):
    bucket, endpoint = s3_server.new_bucket(), s3_server.settings["endpoint"]
    uri = f"sqlite:///{lake.folder}/catalog.db"
    connections = {bucket: s3_server.settings, "lake": {"uri": uri, "warehouse": f"s3://{bucket}/w"}}
    (lake.folder / "refold.yaml").write_text(json.dumps({"profiles": {"s3": {"connections": connections}}}))
    place = {"path": f"s3://{bucket}/t"} if isinstance(lake, Delta) else {}

    def stored():
        if isinstance(lake, Delta):
            keys = {
                "aws_access_key_id": ACCESS_KEY,
                "aws_secret_access_key": SECRET_KEY,
                "aws_allow_http": "true",
            }
            options = keys | {"aws_endpoint": endpoint, "aws_region": "us-east-1"}
            return by_id(pa.table(deltalake.DeltaTable(place["path"], storage_options=options).scan()))
        keys = {"s3.access-key-id": ACCESS_KEY, "s3.secret-access-key": SECRET_KEY}
        catalog = SqlCatalog("lake", uri=uri, **keys, **{"s3.endpoint": endpoint, "s3.region": "us-east-1"})
        return by_id(catalog.load_table("shop.t").scan().to_arrow())

    lake.pipeline([{"id": 1, "p": "a b/%"}, {"id": 2, "p": "c"}], partition_by="p", **place).run(profile="s3")
    lake.pipeline([{"id": 2, "p": "d", "x": [1]}], **MERGE, **place).run(profile="s3")
    expected = [{"id": 1, "p": "a b/%", "x": None}, {"id": 2, "p": "d", "x": [1]}]
    lake.reading(**place).run(profile="s3")
    assert stored() == by_id(pq.read_table(lake.folder / "out.parquet")) == expected
    assert SECRET_KEY.encode() not in pickle.dumps(reader_of(lake.reading(**place), "s3"))

    monkeypatch.setenv("REFOLD_TEST_S3_SECRET", "a-wrong-secret")
    connections[bucket] = s3_server.settings | {"retries": 0}  # so that no earlier client is used
    (lake.folder / "refold.yaml").write_text(json.dumps({"profiles": {"s3": {"connections": connections}}}))
    with pytest.raises(RunError, match=r"(?i)signature|forbidden|access.denied") as raised:
        lake.pipeline([{"id": 3}], mode="append", **place).run(profile="s3")
    assert "a-wrong-secret" not in str(raised.value)
    assert stored() == expected
