import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from avpath.values import to_records
from refold.errors import PipelineError, RunError
from refold.testing.sink_conformance import SinkConformance
from support.databases import PostgresDatabase
from support.pipelines import json_lines
from support.postgres import PASSWORD

MOMENT = dt.datetime(2024, 1, 2, 3, 4, 5, 678, dt.UTC)
AMOUNTS = ["-10000.000100000", "12345678901234567890123456789.123456789", "0.000000001", "0", "100000000"]


class TestConformance(SinkConformance):
    merges = True

    @pytest.fixture(autouse=True)
    def _database(self, database):
        self.database = database

    def to(self, folder, name):
        return self.database.table(f"{name}_{folder.name}") | {"path": self.path()}

    def path(self):
        path = self.database.path
        return path if "://" in path else str(self.database.folder / path)

    def records(self, folder, name):
        return self.database.query(f'SELECT * FROM "{name}_{folder.name}"')

    def ids(self, folder, name):
        return [record["id"] for record in self.records(folder, name)]


def test_every_type_survives_a_round_trip(database):
    inner = pa.struct({"at": pa.timestamp("us", "UTC"), "cost": pa.decimal128(9, 2), "raw": pa.binary()})
    columns = {
        "int": pa.array([-(2**31)], pa.int32()),
        "long": [2**63 - 1],
        "float": pa.array([0.1], pa.float32()),
        "double": [0.1 + 0.2, 1e300, float("inf"), 2.0],
        "flag": [False, True],
        "text": ["007", "", "é\n\"'\\"],
        "bytes": [b"\0\xff", b""],
        "fixed": pa.array([b"ab"], pa.binary(2)),
        "amount": pa.array(map(Decimal, AMOUNTS), pa.decimal128(38, 9)),
        "wide": pa.array([Decimal("1" * 60 + ".5")], pa.decimal256(70, 1)),
        "day": [dt.date(1, 1, 1), dt.date(9999, 12, 31)],
        "time": [dt.time(1, 2, 3, 4)],
        "at": [MOMENT],
        "local": pa.array([dt.datetime(1960, 1, 2)], pa.timestamp("ms")),
        "id": pa.array([bytes(range(16))], pa.uuid()),
        "list": [[1, None], []],
        "doubles": [[1e300, 0.1, 2.0, float("inf")]],
        "record": pa.array([{"at": MOMENT, "cost": Decimal("1.10"), "raw": b"\xff"}, {}], inner),
        "map": pa.array([[("a", 1), ("b", None)]], pa.map_(pa.string(), pa.int64())),
        "nothing": pa.nulls(1),
    }
    arrays = {
        name: values if isinstance(values, pa.Array) else pa.array(values) for name, values in columns.items()
    }
    padded = {
        name: pa.concat_arrays([each, pa.nulls(6 - len(each), each.type)]) for name, each in arrays.items()
    }
    pq.write_table(pa.table(padded), database.folder / "in.parquet")
    expected = database.pipeline("in.parquet").to_arrow()
    for mode in ("append", "overwrite"):
        database.pipeline("in.parquet", database.table(mode=mode)).run()
        found = database.pipeline(database.table()).to_arrow()
        assert found.schema.types == expected.schema.types
        assert to_records(found) == to_records(expected)
    amounts = database.rows("SELECT CAST(amount AS text) FROM t WHERE amount IS NOT NULL")
    assert [Decimal(text) for (text,) in amounts] == list(map(Decimal, AMOUNTS))
    assert database.ask('SELECT amount, "at", list FROM t LIMIT 1') == [
        {"amount": Decimal(AMOUNTS[0]), "at": MOMENT, "list": [1, None]}
    ]


def test_values_of_mixed_kinds_survive(database):
    records = [{"v": value} for value in (1, "1", [1], {"a": 1}, True, None)]
    database.load(records)
    assert database.read() == records


def test_names_stay_names(database):
    name, record = 'a"; DROP TABLE x; --', {'b" text, "c': "'); --", "select": 1, "$1 ?": 2, "A.b": 3}
    for mode, keys in [("overwrite", {}), ("append", {}), ("merge", {"key": ".select"})]:
        database.load([record], mode, name, **keys)
    assert database.read(name) == database.query('SELECT * FROM "a""; DROP TABLE x; --"') == [record]


def test_names_that_the_database_would_change_are_mistakes(sqlite, postgres):
    with pytest.raises(PipelineError, match="are one column"):
        sqlite.load([{"a": 1, "A": 2}])
    with pytest.raises(PipelineError, match="1 to 63 bytes"):
        postgres.load([{"é" * 32: 1}])


def test_without_a_mode_no_row_is_dropped(database):
    database.load([{"id": 1}])
    with pytest.raises(RunError, match="mode: append"):
        database.load([{"id": 2}])
    assert database.rows() == [(1,)]


def test_an_overwrite_keeps_the_definition(database):
    database.run("""CREATE TABLE t (id int PRIMARY KEY, name varchar(9) DEFAULT 'none');
        CREATE UNIQUE INDEX by_name ON t (name); CREATE VIEW v AS SELECT id FROM t;
        INSERT INTO t VALUES (1, 'a')""")
    database.load([{"id": 2}], "overwrite")
    with pytest.raises(RunError, match=r"(?i)unique constraint"):
        database.load([{"id": 3}, {"id": 4}], "overwrite")
    with pytest.raises(RunError, match=r"\.id is (int|long) there"):
        database.loading([{"id": "x"}], "overwrite").check()
    assert database.rows() == [(2, "none")]
    assert database.rows("SELECT * FROM v") == [(2,)]


def test_an_overwrite_keeps_grants_and_needs_no_ownership(postgres):
    role = postgres.name
    postgres.run(f"""CREATE SCHEMA sales; CREATE TABLE sales.t (id int);
        CREATE ROLE {role} LOGIN PASSWORD $${PASSWORD}$$;
        GRANT USAGE ON SCHEMA sales TO {role}; GRANT SELECT, INSERT, DELETE ON sales.t TO {role}""")
    guest = PostgresDatabase(postgres.folder, postgres.server, postgres.name, user=role)
    for number in (1, 2):
        guest.load([{"id": number}], "overwrite", "sales.t")
    with pytest.raises(RunError, match="let this user create that table"):
        guest.load([{"id": 3}], "append", "sales.t")
    assert guest.read("sales.t") == [{"id": 2}]


def test_an_overwrite_deletes_nothing_elsewhere(database):
    database.run("""CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)""")
    with pytest.raises(RunError, match="delete rows of child"):
        database.load([{"id": 1}], "overwrite")
    assert database.rows("SELECT * FROM child") == [(1,)]


def test_fields_come_and_go_and_types_widen(database):
    database.load([{"id": 1, "n": 1, "later": None, "doc": {"a": 1}, "old": "x"}], "append")
    database.load([{"id": 2, "n": 1.5, "later": [1], "doc": {"b": 2}, "new": True}], "append")
    assert database.read() == [
        {"id": 1, "n": 1, "later": None, "doc": {"a": 1, "b": None}, "old": "x", "new": None},
        {"id": 2, "n": 1.5, "later": [1], "doc": {"a": None, "b": 2}, "old": None, "new": True},
    ]


def test_a_type_does_not_widen_if_a_value_would_change(database):
    database.load([{"n": 2**53 + 1}], "append")
    with pytest.raises(RunError, match="9007199254740993 would change"):
        database.load([{"n": 0.5}], "append")
    assert database.rows() == [(2**53 + 1,)]


def test_check_compares_the_plan_with_the_columns(database):
    database.run("CREATE TABLE t (id int NOT NULL, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    for record, words in [({"name": "x"}, "'id' cannot be null"), ({"id": 1, "twice": 2}, "computes .twice")]:
        with pytest.raises(RunError, match=words):
            database.loading([record], "append").check()
    database.load([{"id": 2}], "append")
    assert database.rows() == [(2, 4)]


def test_a_postgresql_table_of_another_tool_keeps_its_types(postgres):
    postgres.run("""CREATE TABLE t (id int, small smallint, price numeric(5, 2), free numeric,
        code varchar(3), tags text[], doc jsonb, at timestamptz(0), short char(2))""")
    record = {
        "id": 1,
        "small": 2,
        "price": 1.1,
        "free": 0.1,
        "code": "abc",
        "tags": ["a,b"],
        "doc": "x",
        "short": "ab",
    }
    postgres.load([record], "append")
    for wrong, words in [
        ({"small": 40000}, "no smallint"),
        ({"price": 1.234}, "does not hold all"),
        ({"code": "abcd"}, "too long"),
        ({"code": "ab  "}, "too long"),
        ({"short": "abc"}, "too long"),
    ]:
        with pytest.raises(RunError, match=words):
            postgres.load([wrong], "append")
    with pytest.raises(RunError, match="would be rounded"):
        postgres.load([{"at": "2024-01-02T03:04:05.6Z"}], "append", schema={"at": "timestamp"})
    assert postgres.query("SELECT * FROM t") == [record | {"at": None}]
    assert postgres.rows("SELECT pg_typeof(id) FROM t") == [("integer",)]
    postgres.load([{"id": 2**40}], "append")
    assert postgres.rows("SELECT id FROM t") == [(1,), (2**40,)]


def test_sqlite_affinity_changes_no_value(sqlite):
    sqlite.run(
        "CREATE TABLE t (code STRING, price DECIMAL(30, 2), ratio REAL, at DATETIME, flag INT, doc TEXT)"
    )
    sqlite.load(
        [{"code": "a7", "price": 1.1, "ratio": 2, "at": "2024-01-02", "flag": True, "doc": [1]}], "append"
    )
    for wrong, schema in [
        ({"code": "007"}, None),
        ({"ratio": 2**53 + 1}, None),
        ({"price": 10**25 + 1}, {"price": "decimal(30, 2)"}),
    ]:
        with pytest.raises(RunError, match=r"would (become a number|change)"):
            sqlite.load([wrong], "append", schema=schema)
    assert sqlite.rows() == [("a7", 1.1, 2.0, "2024-01-02", 1, "[1]")]


def test_what_a_database_cannot_hold_is_a_bad_record(sqlite, postgres):
    for database, bad, schema in [
        (postgres, {"v": [{"a": "x\0"}]}, None),
        (sqlite, {"v": "NaN"}, {"v": "double"}),
    ]:
        pipeline = database.loading([{"v": None}, bad], schema=schema)
        pipeline.document.data["rejects"] = "rejects.jsonl"
        pipeline.run()
        assert database.rows("SELECT v FROM t") == [(None,)]
        assert "cannot hold" in str(json_lines(database.folder / "rejects.jsonl"))
