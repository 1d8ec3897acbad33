import pyarrow as pa
import pytest

from refold import PipelineError
from support.pipelines import run_steps

RECORDS = [{"a": 1, "b": "x", "list": [{"k": 1, "v": 2}, None]}, {"a": 2, "b": None, "list": None}]


def test_renames_in_place_at_any_depth_and_can_swap():
    records = run_steps(RECORDS, "- rename: {.a: b, .b: a, '.list[*].k': unit price, .list: items}")
    assert records == [
        {"b": 1, "a": "x", "items": [{"unit price": 1, "v": 2}, None]},
        {"b": 2, "a": None, "items": None},
    ]
    assert list(records[0]) == ["b", "a", "items"]


def test_renames_inside_the_values_of_a_sliced_map():
    kind = pa.map_(pa.string(), pa.struct([("k", pa.int64())]))
    table = pa.table({"m": pa.array([[("x", {"k": 1})], None, [("y", {"k": 2})]], kind)}).slice(1)
    assert run_steps(table, "- rename: {.m.*.k: key}") == [{"m": None}, {"m": {"y": {"key": 2}}}]


def test_a_later_step_reads_the_new_name():
    steps = "- rename: {.list: items, .list.k: key, .b: unused}\n- field_selector: {keys: .items.key}"
    assert run_steps(RECORDS, steps) == [{"keys": [1, None]}, {"keys": []}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [("{.a: b}", "two fields would be named 'b'"), ("{.a: .c}", "no dot"), ("{.: c}", "name a field")],
)
def test_mistakes(settings, message):
    with pytest.raises(PipelineError, match=message):
        run_steps(RECORDS, f"- rename: {settings}")
