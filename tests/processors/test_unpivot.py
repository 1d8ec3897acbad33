import json

import pyarrow as pa
import pytest

from support.pipelines import pipeline_of, run_steps
from support.relational import mistake_text


def test_each_field_gives_a_record():
    records = [{"id": 1, "a": 1, "b": None}, {"id": 2, "a": 3, "b": 4}]
    result = run_steps(records, "- unpivot: {fields: [.b, .a], name: k, value: v}")
    assert [tuple(record.values()) for record in result] == [
        (1, "b", None),
        (1, "a", 1),
        (2, "b", 4),
        (2, "a", 3),
    ]
    assert len(run_steps(records, "- unpivot: {fields: [.a, .b], drop_null: true}")) == 3


def test_values_of_different_types_stay_unchanged():
    record = {"a": 2**53 + 1, "b": 0.5, "c": "007"}
    assert run_steps([record], "- unpivot: .*") == [
        {"name": name, "value": value} for name, value in record.items()
    ]


def test_nested_fields_leave_their_record():
    records = [{"s": {"x": 1, "unit": "m"}, "t": {"x": 2}}, {"s": None, "t": {"x": 3}}]
    result = run_steps(records, "- unpivot: [.s.x, .t.x]")
    assert [(record["s"], record["name"], record["value"]) for record in result] == [
        ({"unit": "m"}, "s.x", 1),
        ({"unit": "m"}, "t.x", 2),
        (None, "s.x", None),
        (None, "t.x", 3),
    ]


def test_mistakes():
    assert "`explode`" in mistake_text([{"a": [{"b": 1}]}], "- unpivot: .a[*].b")
    assert "two fields would be named 'name'" in mistake_text([{"name": "x", "a": 1}], "- unpivot: .a")


def test_the_values_of_a_map_are_not_taken_for_the_map():
    table = pa.table({"m": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64()))})
    assert "`explode` gives a record for each entry" in mistake_text(table, "- unpivot: .m.*")


@pytest.mark.parametrize("step", ["unpivot: [.a, .b]", "union: other"])
def test_a_value_that_widening_would_change_is_rejected_with_its_whole_record(step, tmp_path):
    record = {"a": 2**60 + 1, "b": 0.5, "note": "kept"}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    other = "other: {from: {inline: [{a: 0.5}]}}" if "union" in step else ""
    text = f"""
    rejects: bad.jsonl
    max_rejects: 100%
    flows:
      {other}
      main:
        from: in.jsonl
        steps: [{{{step}}}, {{field_selector: [.a?, .value?]}}]
        to: out.jsonl
    """
    pipeline_of(text, tmp_path).run()
    assert "kept" in (tmp_path / "bad.jsonl").read_text()
