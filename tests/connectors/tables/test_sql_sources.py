import datetime as dt
import subprocess
import sys
from decimal import Decimal

import pytest

from refold.connectors.tables import _sql_source
from refold.errors import PipelineError, RunError
from refold.planning.sources import open_reader
from refold.plugins.source_conformance import SourceConformance, records_of
from support.pipelines import json_lines

UUID = "81cff018-e7c0-44a6-b5a7-85545a68e25d"


def reader_of(database, source):
    graph = database.pipeline(source).graph()
    (node,) = graph.nodes.values()
    return open_reader(node.source, graph, None)


class TestConformance(SourceConformance):
    cursor = "id"

    @pytest.fixture
    def records(self):
        return [{"id": n, "name": f"n{n}", "tags": [{"a": n}]} for n in range(50)]

    @pytest.fixture
    def reader(self, database, records):
        database.load(records)
        return reader_of(database, database.table())


def test_parameters_are_bound_as_data(database):
    database.run(
        "CREATE TABLE t (id int, name text, day date); INSERT INTO t VALUES (1, 'a''; --', '2024-01-02')"
    )
    query = """SELECT id, '$name;' AS "$x" FROM t -- $nothing
        WHERE name = $name AND id >= $least AND day > $day AND id IN ($ids) AND id < $most; -- the end"""
    given = {"least": "1", "day": "2024-01-01", "ids": ["3", "1"], "most": {"type": "long", "default": "2"}}
    assert database.ask(query, name="a'; --", **given) == [{"id": 1, "$x": "$name;"}]
    assert database.ask(query, name="' OR ''='", **given) == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"table": "order"}, "no table 'order'.*did you mean orders"),
        ({}, "`table` or `query`.*it has the tables orders"),
        ({"table": "orders", "query": "SELECT 1"}, "not both"),
        ({"query": "SELECT $dya"}, r"unknown parameter 'dya'.*\$day"),
        ({"query": "SELECT '${day}'"}, "bound as data"),
        ({"query": "SELECT id FROM orders WHERE id > :day"}, r"write \$day"),
        ({"query": "SELECT id FROM orders WHERE id > ?"}, r"write \$name"),
        ({"query": "SELECT 1; DROP TABLE orders"}, "one SELECT"),
        ({"query": "SELECT nope FROM orders"}, "nope"),
        ({"query": "DELETE FROM orders RETURNING id"}, "syntax error"),
    ],
)
def test_a_wrong_source_is_named(database, keys, words):
    database.load([{"id": 1}], name="orders")
    with pytest.raises(PipelineError, match=f"(?s){words}"):
        database.pipeline({"path": database.path, **keys}, "out.jsonl", parameters={"day": "1"}).check()
    assert database.read("orders") == [{"id": 1}]


def test_a_missing_file_is_not_made(sqlite):
    with pytest.raises((PipelineError, RunError), match="No such file"):
        sqlite.read()
    assert not (sqlite.folder / sqlite.path).exists()


def test_without_the_extra_it_says_what_to_install(sqlite):
    (sqlite.folder / "p.yaml").write_text("{from: {path: data.sqlite, table: t}, to: out.jsonl}")
    code = "import sys; sys.modules.update(adbc_driver_sqlite=None); import refold.__main__"
    command = [sys.executable, "-c", code, "run", "p.yaml"]
    result = subprocess.run(command, cwd=sqlite.folder, capture_output=True)
    assert b"pip install 'refold[tables]'" in result.stderr


def test_the_spaces_that_fill_a_char_column_do_not_count(postgres):
    postgres.run("""CREATE DOMAIN code AS char(4); CREATE TYPE pair AS (code char(4), note text);
        CREATE TABLE t (code char(4), named code, codes char(4)[], grid char(4)[], pairs pair[], note text);
        INSERT INTO t VALUES (' AB', 'AB', '{AB,NULL}', '{{AB}}', ARRAY[('AB', 'x ')::pair, NULL], 'x ')""")
    pairs = [{"code": "AB", "note": "x "}, None]
    expected = {"code": " AB", "named": "AB", "codes": ["AB", None], "grid": [["AB"]], "pairs": pairs}
    assert postgres.read() == postgres.ask("SELECT * FROM t") == [expected | {"note": "x "}]


def test_only_the_needed_columns_are_selected(postgres):
    postgres.run("CREATE VIEW t AS SELECT n AS id, 1 / (n - n) AS broken FROM generate_series(1, 2) n")
    table = postgres.pipeline(postgres.table(), steps=[{"field_selector": {"id": ".id"}}]).to_arrow()
    assert table.to_pydict() == {"id": [1, 2]}
    with pytest.raises(RunError, match="division by zero"):
        postgres.read()


@pytest.mark.parametrize("kind", ["long", "date", "timestamp"])
def test_a_cursor_is_sent_to_the_database(database, kind):
    values = {"long": [1, 20, 30], "date": [f"2024-01-{day}" for day in ("01", "20", "30")]}
    values["timestamp"] = [f"{day}T10:00:00Z" for day in values["date"]]
    database.load(
        [{"id": n, "at": at} for n, at in enumerate([*values[kind], None])], schema={"id": "long", "at": kind}
    )
    reader = reader_of(database, database.table())
    least = database.pipeline(database.table()).to_arrow()["at"][1]
    assert sorted(record["id"] for record in records_of(reader.since(("at",), least))) == [1, 2, 3]


def test_sqlite_columns_of_any_kind_are_read_exactly(sqlite):
    sqlite.run("""CREATE TABLE t (mixed, number, big, price DECIMAL(9, 2), odd DECIMAL(3, 1), flag BOOLEAN,
            vague BOOLEAN, day DATE, "when" DATETIME, someday DATE, doc JSON, broken JSON, nothing_ INT);
        INSERT INTO t VALUES
            (1, 1, 9007199254740993, 1.1, 1.25, 1, 2, '2024-01-02', '2024-01-02 03:04:05', 'soon',
                '{"a":\n[1]}', '{', NULL),
            ('x', 0.30000000000000004, 0.5, 7, 1, 0, 0, NULL, NULL, '2024-01-02', NULL, '1', NULL),
            (x'ff', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"b": 1}', NULL, NULL)""")
    records = sqlite.read()
    assert {name: [record[name] for record in records] for name in records[0]} == {
        "mixed": [1, "x", b"\xff"],
        "number": [1.0, 0.30000000000000004, None],
        "big": [9007199254740993, 0.5, None],
        "price": [Decimal("1.10"), Decimal("7.00"), None],
        "odd": [1.25, 1.0, None],
        "flag": [True, False, None],
        "vague": [2, 0, None],
        "day": [dt.date(2024, 1, 2), None, None],
        "when": [dt.datetime(2024, 1, 2, 3, 4, 5), None, None],
        "someday": ["soon", "2024-01-02", None],
        "doc": [{"a": [1], "b": None}, None, {"a": None, "b": 1}],
        "broken": ["{", 1, None],
        "nothing_": [None, None, None],
    }


def test_postgresql_types_are_read_exactly(postgres):
    postgres.run(f"""CREATE TYPE mood AS ENUM ('fine'); CREATE TYPE pair AS (a int, b text);
        CREATE DOMAIN price AS numeric(5, 2);
        CREATE TABLE t AS SELECT 1::int2 small, 1.5::price price,
            123456789012345678901234567890.123456789012 free,
            '{UUID}'::uuid id, '{{"a": [1, 2.5]}}'::jsonb doc, ARRAY[1, NULL] list,
            ARRAY[[1, 2], [3, 4]] grid,
            ARRAY[1.5]::numeric(3, 2)[] prices, '10.0.0.1'::inet address, 'fine'::mood mood,
            (1, 'x')::pair pair,
            '1 day 2 hours'::interval span, ARRAY['2024-01-02 03:04:05+01'::timestamptz] moments""")
    assert postgres.read() == [
        {
            "small": 1,
            "price": Decimal("1.50"),
            "free": Decimal("123456789012345678901234567890.123456789012"),
            "id": UUID,
            "doc": {"a": [1, 2.5]},
            "list": [1, None],
            "grid": [[1, 2], [3, 4]],
            "prices": [Decimal("1.50")],
            "address": "10.0.0.1",
            "mood": "fine",
            "pair": {"a": 1, "b": "x"},
            "span": "P1DT2H",
            "moments": [dt.datetime(2024, 1, 2, 2, 4, 5, tzinfo=dt.UTC)],
        }
    ]
    postgres.run("CREATE TABLE copy (LIKE t); ALTER TABLE copy DROP grid")
    postgres.pipeline(postgres.table(), postgres.table("copy"), steps=[{"drop": ".grid"}]).run()
    postgres.run("ALTER TABLE t DROP grid")
    assert postgres.query("SELECT * FROM copy") == postgres.query("SELECT * FROM t")


@pytest.mark.parametrize(
    "value",
    [
        "'infinity'::date",
        "'-infinity'::date",
        "'infinity'::timestamptz",
        "'-infinity'::timestamp",
        "'NaN'::numeric(3, 1)",
    ],
)
def test_what_no_type_holds_is_refused(postgres, value):
    with pytest.raises(RunError, match=r"(?s)column 'v'.*casts it to text"):
        postgres.ask(f"SELECT {value} AS v")


def test_values_past_the_sample_widen_the_schema(database, monkeypatch):
    monkeypatch.setattr(_sql_source, "_SAMPLE_ROWS", 2)
    database.run("""CREATE TABLE t (id int, amount numeric, doc json);
        INSERT INTO t VALUES (1, 1, '{"a": 1}'), (2, 2, '{"a": 2}'), (3, 2.25, '{"a": "x", "b": true}')""")
    database.pipeline(database.table(), "out.jsonl").run()
    found = json_lines(database.folder / "out.jsonl")
    assert found[2] == {"id": 3, "amount": Decimal("2.25"), "doc": {"a": "x", "b": True}}


def test_what_others_add_to_our_json_is_read(database):
    database.load([{"id": 1, "doc": {"a": 1}}])
    database.run("""INSERT INTO t VALUES (2, '{"a": 2, "b": "new"}')""")
    assert [record["doc"] for record in database.read()] == [{"a": 1, "b": None}, {"a": 2, "b": "new"}]


def test_a_declared_schema_says_what_sqlite_text_stands_for(sqlite):
    sqlite.run("CREATE TABLE t (day TEXT, tags TEXT); INSERT INTO t VALUES ('2024-01-02', '[1]')")
    found = sqlite.read(schema={"day": "date", "tags": "array<long>"})
    assert found == [{"day": dt.date(2024, 1, 2), "tags": [1]}]


def test_a_cursor_and_a_preview_with_values_past_the_sample(database, monkeypatch):
    monkeypatch.setattr(_sql_source, "_SAMPLE_ROWS", 2)
    database.run("CREATE TABLE t (id numeric, doc json); INSERT INTO t VALUES (1, '{}'), (2, '{}')")
    pipeline = database.pipeline(database.table(incremental=".id"), {"path": "out.jsonl", "mode": "append"})
    pipeline.run()
    database.run("""INSERT INTO t VALUES (2.5, '{"a": 1}')""")
    assert database.pipeline(database.table()).preview()
    pipeline.run()
    assert json_lines(database.folder / "out.jsonl")[2:] == [{"id": Decimal("2.5"), "doc": {"a": 1}}]


def test_postgresql_operators_are_no_parameters(postgres):
    query = """SELECT '{"a": 1}'::jsonb ? 'a' AND ARRAY[1] <@ARRAY[1] AS yes, $x$ :n $y $x$ AS text"""
    assert postgres.ask(query) == [{"yes": True, "text": " :n $y "}]
