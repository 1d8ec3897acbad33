import random

import pyarrow as pa
import pytest

from avpath.values import to_records
from refold.processors.distinct import Distinct
from support.pipelines import run_steps
from support.relational import AMPLE, grouped, origin_of, random_orders, run_both_ways, run_whole
from support.typed_records import random_batch


@pytest.mark.parametrize("names", [["shop"], ["city"], ["shop", "city"]])
def test_agrees_with_python_in_memory_and_spilled(names):
    table = random_orders(len(names))
    firsts = [rows[0] for rows in grouped(table.to_pylist(), *names).values()]
    step = Distinct(by=[f".{name}" for name in names])
    assert run_both_ways(step, table) == (firsts, [origin_of(row["id"]) for row in firsts])


def comparable(value):
    """Python takes True for 1."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(comparable, value))
    return (value, isinstance(value, bool))


def test_whole_records_of_any_type():
    for seed in range(150):
        batch = random_batch(random.Random(seed))
        table = pa.Table.from_batches([batch, batch[1:]])
        expected = []
        for record in map(comparable, to_records(table)):
            expected += [] if record in expected else [record]
        assert comparable(run_whole(Distinct(), table, AMPLE)[0]) == expected, seed


def test_parts_of_a_key_do_not_run_together():
    pairs = [("ab", "c"), ("a", "bc"), ("", None), (None, ""), ("", ""), (None, None)]
    records = [{"a": a, "b": b} for a, b in pairs]
    assert run_steps(records * 2, "- distinct: [.a, .b]") == records


def test_maps_are_equal_in_any_order():
    maps = pa.array(
        [[("a", 1), ("b", 2)], [("b", 2), ("a", 1)], [("a", 2)]], pa.map_(pa.string(), pa.int64())
    )
    assert run_steps(pa.table({"m": maps}), "- distinct: .") == [{"m": {"a": 1, "b": 2}}, {"m": {"a": 2}}]


def test_fields_that_are_dropped_later_still_tell_records_apart():
    steps = "- distinct:\n- field_selector: {a: .a}"
    assert run_steps([{"a": 1, "b": 1}, {"a": 1, "b": 2}], steps) == [{"a": 1}, {"a": 1}]


def test_true_stands_for_the_whole_record():
    assert run_steps([{"a": 1}, {"a": 2}, {"a": 1}], "- distinct: true") == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: {"in": v}, lambda v: [{"in": [v]}]])
def test_a_number_and_its_text_are_equal_at_any_depth(wrap):
    records = [{"id": wrap(value)} for value in (7, "7", 8, None, "9")]
    expected = [records[0], *records[2:]]
    assert run_steps(records, "- distinct: .") == run_steps(records, "- distinct: .id") == expected
