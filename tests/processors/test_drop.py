import pyarrow as pa
import pytest

from refold import PipelineError
from support.pipelines import run_steps

RECORDS = [
    {"id": 1, "ssn": 7, "items": [{"sku": "a", "ssn": "x"}, None, {"sku": "c", "ssn": None}], "n": [1, 2, 3]},
    {"id": 2, "ssn": None, "items": None, "n": []},
]


def test_drops_fields_of_any_type_at_any_depth():
    assert run_steps(RECORDS, "- drop: [..ssn, .n]") == [
        {"id": 1, "items": [{"sku": "a"}, None, {"sku": "c"}]},
        {"id": 2, "items": None},
    ]


def test_every_path_is_read_against_the_input():
    [first, _] = run_steps(RECORDS, "- drop: ['.n[0]', '.n[1]', .items.ssn, '.items{.ssn == \"x\"}']")
    assert (first["n"], first["items"]) == ([3], [None, {"sku": "c"}])


def test_a_field_inside_a_dropped_one_is_no_mistake():
    assert list(run_steps(RECORDS, "- drop: [.items, .items.sku, '.items[0]']")[0]) == ["id", "ssn", "n"]


def test_drops_map_entries():
    maps = pa.array([[("x1", 1)], [("a", 1), ("x2", 2), ("b", 3)], None], pa.map_(pa.string(), pa.int64()))
    table = pa.table({"m": maps}).slice(1)
    assert run_steps(table, """- drop: [.m.a, '.m(~"x.")']""") == [{"m": {"b": 3}}, {"m": None}]


def test_records_remain_when_later_steps_read_none_of_their_fields():
    assert run_steps(RECORDS, "- drop: .ssn\n- field_selector: {one: '1'}") == [{"one": 1}] * 2


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (".", "the whole record cannot be dropped"),
        ("'.items[0].sku'", "cannot be dropped in only some places"),
        ("[.id, .snn, .item]", "(?s)did you mean .ssn.*did you mean .items"),
    ],
)
def test_mistakes(paths, message):
    with pytest.raises(PipelineError, match=message):
        run_steps(RECORDS, f"- drop: {paths}")
