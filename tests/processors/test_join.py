import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from refold import PipelineError
from refold.plugins.binding import Binding
from refold.processors.join import Join
from support.pipelines import run_steps, run_steps_to_table
from support.relational import ORDERS, mistake_text, origin_of, random_orders, run_both_ways

HOWS = ["inner", "left", "right", "full", "semi", "anti"]


def naive_join(left, right, names, how):
    """Pairs of a record and its origin."""

    def paired(own, other):
        return {name: own.get(name) for name in ORDERS.names} | {
            f"r_{name}": other.get(name) for name in ORDERS.names
        }

    matched = set()
    for row in left:
        found = [other for other in right if all(row[n] is not None and row[n] == other[n] for n in names)]
        matched.update(other["id"] for other in found)
        if how in ("semi", "anti"):
            results = [row] if bool(found) == (how == "semi") else []
        else:
            results = [paired(row, other) for other in found or ([{}] if how in ("left", "full") else [])]
        yield from ((result, origin_of(row["id"])) for result in results)
    if how in ("right", "full"):
        yield from ((paired({}, row), origin_of(row["id"], 1)) for row in right if row["id"] not in matched)


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("names", [["shop"], ["city", "shop"], ["id"]])
def test_agrees_with_nested_loops_in_memory_and_spilled(how, names):
    left, right = random_orders(1, 30), random_orders(1, 330).slice(10)
    right = right.set_column(0, "id", pa.array(range(len(right))))
    join = Join(with_="other", how=how, match={f".{name}": f".{name}" for name in names}, prefix="r_")
    expected = list(naive_join(left.to_pylist(), right.to_pylist(), names, how))
    assert list(zip(*run_both_ways(join, left, other=right), strict=True)) == expected


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("sizes", [(0, 200), (5, 0)])
def test_an_empty_side(how, sizes):
    left, right = (random_orders(2, size) for size in sizes)
    join = Join(with_="other", how=how, match={".shop": ".shop"}, prefix="r_")
    expected = [record for record, _ in naive_join(left.to_pylist(), right.to_pylist(), ["shop"], how)]
    assert run_both_ways(join, left, other=right)[0] == expected


@pytest.mark.parametrize(
    ("left", "right", "matches"),
    [
        (["a", "A", "a "], ["a"], [0]),
        ([2**53 + 1, 2**53, 2, 2**62, None], [2.0**53, 2.0, 2.5, 2.0**62, None], [1, 2, 3]),
        (
            [Decimal("1.50"), Decimal("100.00"), Decimal("0.00"), Decimal("0.10")],
            [1.5, 100.0, -0.0],
            [0, 1, 2],
        ),
        ([Decimal("1.50"), Decimal("10.00")], [10, 1, 2], [1]),
        ([Decimal("0.00000001"), Decimal(2**70), Decimal(2**70 + 1)], [1e-8, 2.0**70], [0, 1]),
        ([0.0, float("nan"), 1.0], [-0.0, float("nan")], [0, 1]),
        (pa.array([1, 2], pa.int32()), [2], [1]),
        ([{"a": 1, "b": ["x", "y"]}, {"a": 1, "b": ["xy"]}], [{"b": ["x", "y"], "a": 1.0}], [0]),
        (pa.array([1, 2], pa.timestamp("ms")), pa.array([1000, 2001], pa.timestamp("us")), [0]),
        ([dt.date(2020, 1, 1), None], [dt.date(2020, 1, 1), None], [0]),
        ([None, None], ["a", None], []),
    ],
)
def test_keys_are_compared_exactly(left, right, matches):
    own = pa.table({"k": left, "row": range(len(left))})
    steps = "- join: {with: other, how: semi, match: {.k: .k}}"
    assert [record["row"] for record in run_steps(own, steps, other=pa.table({"k": right}))] == matches


def test_a_key_of_mixed_kinds_matches_where_it_converts_exactly():
    steps = "- join: {with: other, how: semi, match: {.k: .k}}"
    assert run_steps([{"k": 1}, {"k": "1"}, {"k": True}], steps, other=[{"k": 1}]) == [{"k": 1}, {"k": "1"}]


def test_the_side_that_may_be_missing_becomes_nullable():
    own, other = (pa.table([[1]], pa.schema([pa.field(name, pa.int64(), False)])) for name in "ab")
    result = run_steps_to_table(own, "- join: {with: other, how: left, match: {.a: .b}}", other=other)
    assert [field.nullable for field in result.schema] == [False, True]


def test_only_keys_and_wanted_fields_are_read():
    step = Join(with_="o", match={".shop": ".id"}, prefix="r_").bind(ORDERS, Binding(flows={"o": ORDERS}))
    assert step.prepare[1].needs(frozenset({("r_tags", "n"), ("price",)})) == {("id",), ("tags", "n")}


def test_counting_needs_no_field_of_either_side():
    steps = "- join: {with: other, match: {'1': '1'}}\n- aggregate: {fields: {n: count()}}"
    assert run_steps([{"a": 1}, {"a": 2}], steps, other=[{"b": 1}] * 3) == [{"n": 6}]


def test_text_against_number_is_a_mistake():
    text = mistake_text([{"a": "01"}], "- join: {with: other, match: {.a: .b}}", other=[{"b": 1}])
    assert ".a (string) can never equal .b (long)" in text
    assert "long(...)" in text


def test_a_name_clash_is_a_mistake():
    text = mistake_text([{"a": 1, "k": 1}], "- join: {with: other, match: .k}", other=[{"a": 1, "k": 1}])
    assert "two fields would be named 'a'" in text
    assert "prefix" in text


@pytest.mark.parametrize(
    ("how", "keys"), [("inner", [2]), ("left", [1, 2]), ("right", [2, 3]), ("full", [1, 2, 3])]
)
def test_a_key_with_one_name_on_both_sides_appears_once(how, keys):
    steps = f"- join: {{with: other, how: {how}, match: .k}}"
    result = run_steps_to_table([{"k": 1}, {"k": 2}], steps, other=[{"v": "b", "k": 2}, {"v": "c", "k": 3}])
    assert (result.schema.names, result["k"].to_pylist()) == (["k", "v"], keys)


def test_keys_that_both_flows_have_are_named_once():
    records = [{"a": 1, "b": 1}, {"a": 1, "b": 2}]
    steps = "- join: {with: other, match: [.a, .b], how: semi}"
    assert run_steps(records, steps, other=records[1:]) == records[1:]


def test_a_record_key_with_numbers_and_their_text_inside_is_not_matched_in_silence():
    records, other = [{"k": {"a": 7}}, {"k": {"a": "8"}}], [{"k": {"a": "7"}}]
    with pytest.raises(PipelineError, match="a key of its own"):
        run_steps(records, "- join: {with: other, match: .k, how: semi}", other=other)
    assert run_steps(records, "- join: {with: other, match: .k.a, how: semi}", other=other) == records[:1]
