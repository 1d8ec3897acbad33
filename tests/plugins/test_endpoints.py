"""A source or a format needs only its entry points."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import EntryPoint, EntryPoints, distribution

import pytest

from refold.errors import PipelineError, RunError
from refold.formats import endings
from refold.planning.json_schema import pipeline_schema
from refold.plugins import registry
from refold.runs.history.recording import RunRequest
from refold.server.confinement import ForbiddenPathError, confine
from refold.studio.catalog import catalog
from support.history import put
from support.pipelines import json_lines, pipeline_of
from support.plugins import QUERIES

POINTS = {
    "sources": {"lite": "Lite", ".lite": "Lite", "folder._lite": "Lite"},
    "formats": {"feather": "FEATHER", ".fth": "FEATHER", "plume": "READ_ONLY", ".plume": "READ_ONLY"},
}
ROWS = [{"id": 1, "size": 5}, {"id": 2, "size": 1 << 40}]


@pytest.fixture(autouse=True)
def _installed(monkeypatch, tmp_path):
    added = [
        EntryPoint(name, f"support.plugins:{value}", f"refold.{kind}")
        for kind, points in POINTS.items()
        for name, value in points.items()
    ]
    points = EntryPoints([*distribution("refold").entry_points, *added])
    monkeypatch.setattr(registry, "_all_entry_points", lambda: points)
    (tmp_path / "lake").mkdir()
    for name in ("shop.lite", "shop.bin", "lake/_lite"):
        with closing(sqlite3.connect(tmp_path / name)) as database, database:
            database.execute("CREATE TABLE t (id, size)")
            database.executemany("INSERT INTO t VALUES (:id, :size)", ROWS)
    (tmp_path / "refold.yaml").write_text("profiles: {local: {connections: {shop: {file: shop.bin}}}}")
    forget()
    yield
    forget()


def forget():
    registry.installed.cache_clear()
    endings._formats_by_ending.cache_clear()


@pytest.fixture
def run(tmp_path):
    return lambda text: pipeline_of(text, tmp_path).run()


@pytest.mark.parametrize("where", ["shop.lite", "shop.bin, format: lite", "'lite://shop'", "lake"])
def test_a_source_is_chosen_by_ending_format_scheme_or_folder(where, run, tmp_path):
    report = run(f"from: {{path: {where}, relation: t}}\nto: out.jsonl")
    assert json_lines(tmp_path / "out.jsonl") == ROWS
    assert report.inputs == ["table t"]


@pytest.mark.parametrize(
    ("source", "target"), [("shop.bin", "shop.bin"), ("lake", "lake"), ("lake", "lake/_lite")]
)
def test_a_file_output_may_not_replace_what_a_plugin_reads(run, source, target):
    with pytest.raises(PipelineError, match="would overwrite the source"):
        run(f"from: {{path: {source}, format: lite, relation: t}}\nto: {{path: {target}, format: csv}}")


def test_a_plugin_source_takes_types(run, tmp_path):
    source = "from: {path: shop.lite, relation: t, types: {.id: string, .note: string}}"
    run(f"{source}\nsteps: [{{field_selector: [.id, .note]}}]\nto: out.jsonl")
    assert json_lines(tmp_path / "out.jsonl") == [{"id": "1", "note": None}, {"id": "2", "note": None}]


def test_only_the_needed_columns_are_asked_for(run):
    run("from: {path: shop.lite, relation: t}\nsteps: [{field_selector: [.size]}]\nto: out.jsonl")
    assert QUERIES[-1] == "SELECT size FROM t"


def test_a_value_that_does_not_fit_is_a_bad_record_with_its_place(run, tmp_path):
    source = "from: {path: shop.lite, relation: t, schema: {id: long, size: int}}\nto: out.jsonl"
    with pytest.raises(RunError, match="table t, record 2"):
        run(source)
    run(f"{source}\nrejects: bad.jsonl")
    assert json_lines(tmp_path / "out.jsonl") == ROWS[:1]
    assert [bad["number"] for bad in json_lines(tmp_path / "bad.jsonl")] == [2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("path: shop.lite, relaton: t", "did you mean .*relation"),
        ("path: [shop.lite, shop.lite], relation: t", "several paths"),
        ("path: [shop.fth, shop.lite]", "several paths"),
        ("path: shop.lite, relation: t, incremental: true", "a source of files"),
    ],
)
def test_its_mistakes(settings, message, run):
    with pytest.raises(PipelineError, match=message):
        run(f"from: {{{settings}}}\nto: {{path: out, format: jsonl, mode: append}}")


def test_their_settings_are_offered():
    assert "relation" in pipeline_schema()["$defs"]["source"]["anyOf"][0]["anyOf"][1]["properties"]
    offered = catalog()
    assert list(offered["reading"]["lite"]["properties"]) == ["path", "relation", "log"]
    assert {"feather", "plume"} & offered["writing"].keys() == {"feather"}


@pytest.mark.parametrize(
    ("name", "value", "is_allowed"),
    [
        ("path", "shop.lite", True),
        ("path", "lite://shop", True),
        ("path", "lake", True),
        ("table", "u", True),
        ("path", "../other.lite", False),
        ("path", "lite://unnamed", False),
        ("log", "../log", False),
    ],
)
def test_the_server_confines_what_it_reaches(name, value, is_allowed, tmp_path):
    text = """
        parameters: {path: ../authors.lite, table: t, log: log}
        from: {path: "${path}", relation: "${table}", log: "${log}"}
        to: out.jsonl
    """
    arguments = pipeline_of(text, tmp_path), RunRequest(parameters={name: value}), tmp_path
    if is_allowed:
        confine(*arguments)
    else:
        with pytest.raises(ForbiddenPathError):
            confine(*arguments)


def test_a_format_is_found_by_its_ending_or_its_mark(run, tmp_path):
    put(tmp_path / "in.jsonl", *ROWS)
    run("from: in.jsonl\nto: [a.fth, {path: folder, format: feather}]")
    (tmp_path / "b.unknown").write_bytes((tmp_path / "a.fth").read_bytes())
    run("from: [a.fth, b.unknown, folder]\nto: out.jsonl")
    assert json_lines(tmp_path / "out.jsonl") == ROWS * 3


def test_it_appends_to_a_folder_but_leaves_a_single_file_as_it_was(run, tmp_path):
    for _ in range(2):
        run("from: {inline: [{id: 1}]}\nto: {path: folder, format: feather, mode: append}")
    run("from: folder\nto: a.fth")
    with pytest.raises(PipelineError, match="append to a folder"):
        run("from: folder\nto: {path: a.fth, mode: append}")
    assert run("from: a.fth\nto: out.jsonl").written == 2


def test_a_format_may_only_read(run):
    with pytest.raises(PipelineError, match="can read plume, but not write it"):
        run("from: {inline: [{id: 1}]}\nto: out.plume")


def test_a_run_imports_no_format_that_it_does_not_use(tmp_path):
    put(tmp_path / "in.jsonl", *ROWS)
    (tmp_path / "p.yaml").write_text("from: in.jsonl\nto: out.json")
    code = "import refold, sys; refold.load('p.yaml').run(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    formats = [name for name in modules if name.startswith("refold.formats.")]
    assert {name.split(".")[2] for name in formats if name.endswith((".reader", ".writer"))} == {"json"}
