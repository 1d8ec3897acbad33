import io
import itertools
import json
import sqlite3
from contextlib import closing

import fastavro
import pytest

from avpath.arrow.avro_schema import to_arrow
from refold.schemas.changes import changes
from support.pipelines import refold


def record(*fields, name="R", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


INNER = {"name": "a", "type": "int"}
# Each type, with a value for every branch and symbol.
TYPES = [
    ("int", [1]),
    ("long", [1]),
    ("double", [1.5]),
    ("string", ["x"]),
    ("bytes", [b"x"]),
    ("boolean", [True]),
    (["null", "int"], [None, 1]),
    (["long", "string"], [1, "x"]),
    (enum("A"), ["A"]),
    (enum("A", "B"), ["A", "B"]),
    (enum("A", "C", default="A"), ["A", "C"]),
    ({"type": "array", "items": "int"}, [[1]]),
    ({"type": "array", "items": "long"}, [[1]]),
    ({"type": "map", "values": "int"}, [{"k": 1}]),
    (record(INNER, name="I"), [{"a": 1}]),
    (record(INNER, name="J", aliases=["I"]), [{"a": 1}]),
    (["string", record(INNER, name="J", aliases=["I"])], ["x", {"a": 1}]),
    (["string", record({"name": "a", "type": "long"}, name="I")], ["x", {"a": 1}]),
    (record(INNER, {"name": "b", "type": "int"}, name="I"), [{"a": 1, "b": 1}]),
    (record(INNER, {"name": "b", "type": "int", "default": 0}, name="I"), [{"a": 1, "b": 1}]),
    (record({"name": "c", "type": "int", "aliases": ["a"]}, name="I"), [{"c": 1}]),
]


def can_read(reader, writer, values):
    stream = io.BytesIO()
    fastavro.writer(stream, writer, [{"v": value} for value in values])
    try:
        list(fastavro.reader(io.BytesIO(stream.getvalue()), reader))
    except fastavro.read.SchemaResolutionError:
        return False
    return True


def test_the_verdicts_are_those_of_an_avro_library():
    cases = [(record({"name": "v", "type": kind}), values) for kind, values in TYPES]
    for (old, old_values), (new, new_values) in itertools.product(cases, repeat=2):
        found = changes(to_arrow(old), to_arrow(new))
        assert bool(found) == (old != new), (old, new)
        assert any(each.breaks_readers for each in found) != can_read(old, new, new_values), (old, new)
        assert any(each.breaks_old_data for each in found) != can_read(new, old, old_values), (old, new)


@pytest.mark.parametrize(
    ("options", "status"), [([], 1), (["--keep", "old-data"], 0), (["--keep", "both"], 1)]
)
def test_the_exit_status(tmp_path, options, status):
    for name in ("int", "long"):
        (tmp_path / f"{name}.avsc").write_text(json.dumps(record({"name": "id", "type": name})))
    result = refold("schema", "diff", "int.avsc", "long.avsc", *options, cwd=tmp_path)
    assert result.returncode == status
    assert result.stdout.startswith(".id: was int, is now long (breaks readers)\n")


def test_the_depth_of_recursive_data_is_no_change():
    chain = record({"name": "next", "type": ["null", "R"]})
    assert changes(to_arrow(chain), to_arrow(chain, {("next",)})) == []


def test_a_data_file_against_one_of_a_pipelines_outputs(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1}')
    (tmp_path / "p.yaml").write_text("from: in.jsonl\nto: [a.csv, {path: b.csv, schema: {id: string}}]")
    assert refold("schema", "diff", "in.jsonl", "p.yaml#a.csv", cwd=tmp_path).stdout == "No changes.\n"
    assert "name one as p.yaml#NAME" in refold("schema", "diff", "in.jsonl", "p.yaml", cwd=tmp_path).stderr
    result = refold("schema", "diff", "in.jsonl", "p.yaml#b.csv", "--json", cwd=tmp_path)
    breaks = {"breaks_readers": True, "breaks_old_data": True}
    assert json.loads(result.stdout) == {
        **breaks,
        "changes": [{"path": ".id", "change": "was long, is now string", **breaks}],
    }


@pytest.mark.parametrize("table", [["shop.sqlite#orders"], ["shop.sqlite", "--in", "table=orders"]])
def test_a_sql_table_is_compared_with_a_file(tmp_path, table):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as database:
        database.executescript("CREATE TABLE orders (id INTEGER, name TEXT); CREATE TABLE other (id INTEGER)")
    (tmp_path / "new.csv").write_text("id|name|tier\n1|a|b\n")
    result = refold("schema", "diff", *table, "new.csv", "--in", "delimiter=|", cwd=tmp_path)
    assert (result.returncode, result.stdout.splitlines()[:1]) == (0, [".tier: added, as string?"]), result
    assert refold("schema", "diff", *table, "shop.sqlite#other", cwd=tmp_path).stdout.startswith(
        ".name: removed"
    )
