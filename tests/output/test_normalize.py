import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import refold
from avpath.arrow.columns import refuse
from refold.errors import PipelineError, RunError
from refold.formats.csv.writer import CsvWriter
from refold.runs.history.recording import RunRequest
from refold.server.confinement import ForbiddenPathError, confine
from support import tables
from support.history import put
from support.pipelines import json_lines
from support.pipelines import refold as command

ORDER = {"id": 1, "buyer": {"name": "a"}, "tags": ["x", "y"], "lines": [{"sku": "s", "parts": [7]}]}


@pytest.fixture
def run(tmp_path):
    def run(records, to="path: out/t.jsonl", key=".id", rest="", source="in.jsonl"):
        if records is not None:
            put(tmp_path / "in.jsonl", *records)
        (tmp_path / "p.yaml").write_text(f"from: {source}\nto: {{{to}, normalize: {key}}}\n{rest}")
        return refold.load(tmp_path / "p.yaml").run()

    return run


@pytest.fixture
def written(tmp_path):
    def written():
        files = (path for path in (tmp_path / "out").iterdir() if path.name.startswith("t"))
        return {path.name.partition(".")[0]: read(path) for path in files}

    return written


def read(path):
    if path.suffix == ".jsonl":
        return json_lines(path)
    return [json.loads(line) for line in command("convert", path, "-").stdout.splitlines()]


def test_the_scenario(example):
    folder = example("order_tables")
    result = command("run", folder / "pipeline.yaml")
    names = sorted(path.name for path in (folder / "expected").iterdir())
    assert sorted(path.name for path in (folder / "out").iterdir()) == names
    for name in names:
        found, wanted = (json_lines(folder / each / name) for each in ("out", "expected"))
        assert [list(row.items()) for row in found] == [list(row.items()) for row in wanted]
        assert f"{len(wanted)} to {folder / 'out' / name}" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "to",
    [
        *(f"path: out/t.{ending}" for ending in ("csv.gz", "json", "avro", "parquet")),
        "path: out/t.csv, delimiter: ';'",
        "path: out/t, format: parquet",
        "path: out/t, format: jsonl, partition_by: buyer_name",
    ],
)
def test_every_format_and_layout_and_no_stale_sibling(run, written, to):
    report = run([ORDER], to)
    assert [table.records for table in report.outputs[0].tables] == [1, 2, 1, 1]
    run([{"id": 2, "buyer": {"name": "a"}, "tags": ["z"]}], to)
    found = written()
    assert [(str(row["id"]), str(row["tags_index"]), row["value"]) for row in found["t_tags"]] == [
        ("2", "0", "z")
    ]
    assert found["t_lines"] == found["t_lines_parts"] == []


def test_arrays_in_arrays_and_in_records(run, written):
    run(
        [{"id": 1, "m": [[1, None], [], None], "a": {"b": [{"b": [{"b": [5]}]}, None]}}, {"id": 2, "a": None}]
    )
    assert written() == {
        "t": [{"id": 1}, {"id": 2}],
        "t_m": [{"id": 1, "m_index": index} for index in range(3)],
        "t_m_value": [{"id": 1, "m_index": 0, "value_index": i, "value": v} for i, v in enumerate([1, None])],
        "t_a_b": [{"id": 1, "a_b_index": 0}, {"id": 1, "a_b_index": 1}],
        "t_a_b_b": [{"id": 1, "a_b_index": 0, "b_index": 0}],
        "t_a_b_b_b": [{"id": 1, "a_b_index": 0, "b_index": 0, "a_b_b_b_index": 0, "value": 5}],
    }


def test_lone_items_and_strays_beside_arrays(run, written):
    run([{"id": n, "v": v} for n, v in enumerate([[{"a": 1}, {"a": 2}], {"a": 3}, "none", 4])])
    found = written()
    assert [row["v"] for row in found["t"]] == [None, None, "none", 4]
    assert [tuple(row.values()) for row in found["t_v"]] == [(0, 0, 1), (0, 1, 2), (1, 0, 3)]


def test_a_map_is_a_table(run, written, tmp_path):
    maps = pa.array([[("k", [1])], None], pa.map_(pa.string(), pa.list_(pa.int64())))
    pq.write_table(pa.table({"id": [1, 2], "m": maps}), tmp_path / "in.parquet")
    run(None, source="in.parquet")
    assert written()["t_m"] == [{"id": 1, "m_index": 0, "m_key": "k"}]
    assert written()["t_m_value"] == [{"id": 1, "m_index": 0, "value_index": 0, "value": 1}]


def test_a_json_object_gives_columns_however_it_is_held(run, written):
    run([{"id": n, "seen": {f"2026-01-{n:03}": n}} for n in range(300)])
    assert list(written()) == ["t"]
    assert written()["t"][7]["seen_2026-01-007"] == 7


@pytest.mark.parametrize(
    ("key", "root", "child"),
    [
        ("[.id, .buyer.name]", ["id", "buyer_name"], {"id": 1, "buyer_name": "a"}),
        ("{order: .id}", ["id", "buyer_name"], {"order": 1}),
        ("'.id + 1'", ["key", "id", "buyer_name"], {"key": 2}),
    ],
)
def test_the_columns_of_the_key(run, written, key, root, child):
    run([ORDER], key=key)
    assert list(written()["t"][0]) == root
    assert written()["t_tags"][0] == {**child, "tags_index": 0, "value": "x"}


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"id": 1, "a": [{"id": 2}]}, {}, r"the key \.id and \.a\[\*\]\.id .*parent_id: \.id"),
        ({"id": 1, "a": {"b": 1}, "a_b": 2}, {}, "would both be the column 'a_b'"),
        ({"id": 1, "a": [{"a_index": 1}]}, {}, "would both be the column 'a_index'"),
        ({"id": 1, "a": [{"b": [1]}], "A b": [2]}, {}, "would both be the table"),
        (ORDER, {"key": ".idd"}, "did you mean"),
        (ORDER, {"key": "true"}, "reads no field"),
        (ORDER, {"key": ".tags"}, "a key is a single value"),
        (ORDER, {"to": "path: t.jsonl, mode: create"}, "does not go with `create`"),
        (ORDER, {"to": "path: t.csv, header: false"}, "need a header"),
        (ORDER, {"rest": "rejects: out/t_tags.jsonl"}, "is written twice"),
    ],
)
def test_mistakes(run, tmp_path, record, options, message):
    with pytest.raises(PipelineError, match=f"(?s){message}"):
        run([record], **options)
    assert not (tmp_path / "out").exists()


def test_another_output_may_take_the_name_of_a_former_sibling(run, written, tmp_path):
    run([ORDER])
    put(tmp_path / "in.jsonl", {"id": 2})
    (tmp_path / "p.yaml").write_text(
        "from: in.jsonl\nto: [{path: out/t.jsonl, normalize: .id}, out/t_tags.jsonl]"
    )
    refold.load(tmp_path / "p.yaml").run()
    assert written()["t_tags"] == [{"id": 2}]


def test_a_number_and_its_text_are_one_key(run):
    with pytest.raises(RunError, match=r'the key \.id is "1", as in'):
        run([{"id": 1}, {"id": "1"}])


def test_a_sibling_may_not_be_an_input(run, tmp_path):
    put(tmp_path / "t_tags.jsonl", ORDER)
    with pytest.raises(PipelineError, match="is also an input"):
        run(None, "path: t.jsonl", source="t_tags.jsonl")


def test_a_stream_is_refused(tmp_path):
    text = "from: {stream: s, schema: {id: long}}\nto: {path: t.jsonl, normalize: .id}"
    (tmp_path / "p.yaml").write_text(text)
    result = command("check", tmp_path / "p.yaml")
    assert result.stderr.count("a stream has no end") == 1


def test_names_from_the_data_stay_in_the_folder(run, written):
    run([{"id": 1, "/../../x": [1]}])
    assert sorted(written()) == ["t", "t________x"]


def test_other_files_beside_it_are_left_alone(run, written, tmp_path):
    (tmp_path / "out").mkdir()
    put(tmp_path / "out/t_tags_copy.jsonl", kept := {"id": 1, "tags_index": 0})
    put(tmp_path / "out/t_lines.jsonl", {"mine": 1})
    with pytest.raises(RunError, match="holds other records"):
        run([ORDER])
    run([{"id": 1}])
    assert written() == {"t": [{"id": 1}], "t_tags_copy": [kept], "t_lines": [{"mine": 1}]}
    run([ORDER], "path: out/t.jsonl, mode: overwrite")
    assert written()["t_lines"][0]["sku"] == "s"


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_a_bad_key_leaves_the_record_out_of_every_table(run, written, tmp_path, memory):
    (tmp_path / "refold.yaml").write_text(f"profiles: {{local: {{memory: {memory}}}}}")
    records = [{"id": f"k{n}", "tags": [n]} for n in range(20_000)]
    bad = [{"id": "k5", "tags": [-1]}, {"id": None, "tags": [-2]}, {"id": "k19999", "tags": [-3]}]
    report = run([*records, *bad], rest="rejects: bad.jsonl")
    assert (report.written, report.rejected) == (20_000, 3)
    assert [row["value"] for row in written()["t_tags"]] == list(range(20_000))
    rejects = sorted(json_lines(tmp_path / "bad.jsonl"), key=lambda reject: reject["number"])
    assert [(each["number"], each["record"]) for each in rejects] == list(enumerate(bad, 20_001))


def test_a_repeated_key_fails_the_run_and_changes_nothing(run, written):
    run([ORDER])
    before = written()
    with pytest.raises(RunError, match=r"in.jsonl, line 3: normalize: the key \.id is 2, as in an earlier"):
        run([{"id": 2, "tags": ["q"]}, {"id": 3}, {"id": 2}])
    assert written() == before


def test_a_value_that_a_child_cannot_hold_takes_its_record_along(run, written, monkeypatch):
    def encode(self, batch, fast, encode=CsvWriter.encode):
        refuse(
            np.array([row.get("value") == "bad" for row in batch.to_pylist()], bool),
            "no room for {}",
            batch[0],
        )
        return encode(self, batch, fast)

    monkeypatch.setattr(CsvWriter, "encode", encode)
    records = [{"id": n, "a": [["x", "y"], [last]]} for n, last in enumerate(["z", "bad", "z"])]
    run(records, "path: out/t.csv", rest="rejects: bad.jsonl")
    ids = {name: {str(row["id"]) for row in rows} for name, rows in written().items()}
    assert ids == {name: {"0", "2"} for name in ("t", "t_a", "t_a_value")}


def test_an_array_that_first_appears_late_in_the_file(run, written):
    run([*({"id": n, "pad": "x" * 200} for n in range(60_000)), {"id": -1, "tags": ["late"]}])
    assert written()["t_tags"] == [{"id": -1, "tags_index": 0, "value": "late"}]


@pytest.mark.parametrize(
    "to",
    [
        "path: out/t.jsonl",
        "path: out/t.csv",
        "path: out/t.avro",
        "path: out/t.parquet",
        "path: out/t, format: parquet",
    ],
)
def test_append_adds_new_tables_and_keeps_the_others(run, written, to):
    run([{"id": 1, "a": [1], "b": []}], f"{to}, mode: append")
    run([{"id": 2, "b": [{"x": 1}], "c": [3]}], f"{to}, mode: append")
    assert {name: len(rows) for name, rows in written().items()} == {"t": 2, "t_a": 1, "t_b": 1, "t_c": 1}


@pytest.mark.parametrize("item", [5, {"x": 5}])
def test_a_day_with_only_lone_items(run, written, item):
    to = "path: out/t.jsonl, mode: append"
    run([{"id": 1, "a": [item]}], to)
    with pytest.raises(RunError, match="is no array in these records") as caught:
        run([{"id": 2, "a": item}], to)
    run(None, to, rest=f"steps:\n- {str(caught.value).split('`')[-2]}")
    assert [row["id"] for row in written()["t_a"]] == [1, 2]


def test_a_day_with_only_text_where_the_elements_are_records(run, written):
    to = "path: out/t.jsonl, mode: append"
    run([{"id": 1, "name": [{"family": "Ash"}]}, {"id": 2, "name": "Acme"}], to)
    run([{"id": 3, "name": "Elm Ltd"}], to)
    assert [row["name"] for row in written()["t"]] == [None, "Acme", "Elm Ltd"]
    assert [row["id"] for row in written()["t_name"]] == [1]


def test_an_incremental_source(run, written, tmp_path):
    (tmp_path / "in").mkdir()
    for day in (1, 2, 2):
        if not (file := tmp_path / f"in/{day}.jsonl").exists():
            put(file, {"id": day, "a": [day]})
        run(None, "path: out/t.jsonl, mode: append", source="{path: in, incremental: true}")
    assert [row["value"] for row in written()["t_a"]] == [1, 2]


def test_a_request_cannot_write_through_a_siblings_link(tmp_path):
    (served := tmp_path.resolve() / "served").mkdir()
    (served / "t_tags.jsonl").symlink_to(tmp_path / "private.jsonl")
    (served / "p.yaml").write_text(
        "parameters: {o: a}\nfrom: in.jsonl\nto: {path: '${o}.jsonl', normalize: .id}"
    )
    pipeline = refold.load(served / "p.yaml")
    confine(pipeline, RunRequest(parameters={"o": "u"}), served)
    with pytest.raises(ForbiddenPathError, match="leads out"):
        confine(pipeline, RunRequest(parameters={"o": "t"}), served)


def test_tables_of_a_database(run, tmp_path, monkeypatch):
    tables.install(monkeypatch)
    run([ORDER], "path: db.tiny, table: t")
    assert tables.query(tmp_path / "db.tiny", "SELECT * FROM t_lines_parts") == [(1, 0, 0, 7)]
    run([{"id": 2}], "path: db.tiny, table: t, mode: overwrite")
    assert tables.query(tmp_path / "db.tiny", "SELECT * FROM t_lines_parts") == []


def test_a_merge_replaces_the_child_rows_of_changed_keys(run, tmp_path, monkeypatch):
    tables.install(monkeypatch)
    to = "path: db.tiny, table: t, mode: merge, key: .id, order: .meta.at, delete: .op == 'd'"

    def change(key, at, op="u", **arrays):
        return {"id": key, "meta": {"at": at}, "op": op, **arrays}

    run([change(key, 5, a=[key, key], b=[key]) for key in range(4)], to, "{parent: .id}")
    later = [
        change(0, 7, a=[70]),
        change(0, 6, a=[60]),
        change(1, 4, a=[41]),
        change(2, 9, "d"),
        change(4, 1, a=[14]),
    ]
    for _ in range(2):
        run(later, to, "{parent: .id}")
        rows = {
            name: sorted(tables.query(tmp_path / "db.tiny", f"SELECT * FROM {name}"))
            for name in ("t", "t_a", "t_b")
        }
        assert rows == {
            "t": [(0, 7, "u"), (1, 5, "u"), (3, 5, "u"), (4, 1, "u")],
            "t_a": [(0, 0, 70), (1, 0, 1), (1, 1, 1), (3, 0, 3), (3, 1, 3), (4, 0, 14)],
            "t_b": [(1, 0, 1), (3, 0, 3)],
        }


GROWING = ["out/t.jsonl", "out/t, format: parquet, partition_by: id", "out/t.sqlite, table: t"]


@pytest.mark.parametrize("place", GROWING)
@pytest.mark.parametrize("item", [{"x": 1}, "text"])
def test_an_array_after_days_with_only_lone_items(run, place, item):
    to = f"path: {place}, mode: append"
    run([{"id": 1, "k": 0, "a": item}], to)
    run([{"id": 2, "k": 0, "a": []}], to)
    with pytest.raises(RunError, match="its earlier values were lone items") as caught:
        run([{"id": 3, "k": 0, "a": [item, item]}], to)
    report = run(None, to, rest=f"steps:\n- {str(caught.value).split('`')[1]}")
    assert [table.records for table in report.outputs[0].tables] == [1, 2]


@pytest.mark.parametrize("place", GROWING)
def test_an_array_after_days_with_only_nulls(run, place):
    run([{"id": 1, "a": None, "a_count": 0}], to := f"path: {place}, mode: append")
    report = run([{"id": 2, "k": 0, "a": ["x"]}], to)
    assert [table.records for table in report.outputs[0].tables] == [1, 1]
