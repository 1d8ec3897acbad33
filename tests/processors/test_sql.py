import datetime as dt
import random

import pyarrow as pa
import pytest

from avpath.values import to_records
from refold.errors import PipelineError, RunError
from refold.processors.sql import Sql
from support.pipelines import run_steps
from support.relational import AMPLE, mistake_text, random_orders, run_both_ways, run_whole
from support.typed_records import random_batch


def test_a_query_over_two_flows():
    steps = (
        "- sql: {with: names, query: 'SELECT name, sum(n) AS n FROM input JOIN names USING (id) GROUP BY 1;'}"
    )
    records = [{"id": 1, "n": 2}, {"id": 1, "n": 3}]
    assert run_steps(records, steps, names=[{"id": 1, "name": "a"}]) == [{"name": "a", "n": 5}]


def test_a_spilled_table_can_be_read_twice():
    step = Sql(query="SELECT count(*) AS n FROM input a JOIN input b ON a.id = b.id + 1")
    assert run_both_ways(step, random_orders(0))[0] == [{"n": 399}]


def test_a_parameter_is_data():
    records = [{"a": "x"}, {"a": "x' OR '1'='1"}]
    steps = "- sql: SELECT a FROM input WHERE a = $wanted"
    assert run_steps(records, steps, parameters={"wanted": records[1]["a"]}) == records[1:]


def test_values_of_any_type_pass_unchanged_or_are_refused():
    passed = 0
    for seed in range(25):
        table = pa.Table.from_batches([random_batch(random.Random(seed))])
        try:
            records, _ = run_whole(Sql(query="FROM input"), table, AMPLE)
        except PipelineError:
            continue
        assert records == to_records(table), seed
        passed += 1
    assert passed > 12


def test_times_are_in_utc():
    table = pa.table({"t": [dt.datetime(2020, 1, 1, 23, tzinfo=dt.UTC)]})
    assert run_steps(table, "- sql: SELECT hour(t) AS h FROM input") == [{"h": 23}]


def test_files_are_out_of_reach(tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    assert "Permission" in mistake_text([{"a": 1}], f"- sql: FROM read_csv('{tmp_path}/other.csv')")
    assert "not a single query" in mistake_text([{"a": 1}], f"- sql: COPY input TO '{tmp_path}/out.csv'")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("record", "query", "message"),
    [
        ({"id": 1, "ID": 2}, "FROM input", "cannot tell 'id' from 'ID' in input"),
        ({"a": [{"x": 1, "X": 2}]}, "FROM input", "in input.a[*]"),
        ({"a": 1}, "SELECT a, a FROM input", "in the result"),
        ({"a": 1}, "SELECT b FROM input", '"b"'),
        ({"a": 1}, "SELECT $b", "no parameter $b"),
        ({"a": 1}, "FROM input; FROM input", "not a single query"),
        ({"a": 1}, "SELECT ['01:00:00+02'::TIMETZ] AS t", "holds TIME WITH TIME ZONE"),
    ],
)
def test_mistakes(record, query, message):
    assert message in mistake_text([record], f"- sql: {query}")


def test_a_failing_query_fails_the_run():
    with pytest.raises(RunError, match="Could not convert string 'x'"):
        run_steps([{"a": "x"}], "- sql: SELECT a::INT AS a FROM input")


def test_mixed_kinds_stay_apart_from_records_that_look_like_them():
    records = [{"mixed": [1, "1"], "plain": {"$tag": 0, "a": 1, "b": 2}}]
    assert run_steps(records, "- sql: FROM input") == records
