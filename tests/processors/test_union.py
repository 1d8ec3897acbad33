import json

import pyarrow as pa

from avpath import types
from support.pipelines import run_steps


def test_fields_are_matched_by_name_at_any_depth():
    result = run_steps(
        [{"id": 1, "user": {"a": 1}}], "- union: [x, y]", x=[{"user": {"b": 2}, "id": 2}], y=[{"new": True}]
    )
    assert result == [
        {"id": 1, "user": {"a": 1, "b": None}, "new": None},
        {"id": 2, "user": {"a": None, "b": 2}, "new": None},
        {"id": None, "user": None, "new": True},
    ]


def test_values_keep_their_kind():
    result = run_steps([{"v": 2**53 + 1}], "- union: [x, y]", x=[{"v": "1"}], y=[{"v": 0.5}])
    assert result == [{"v": 2**53 + 1}, {"v": "1"}, {"v": 0.5}]


def test_a_field_is_found_by_its_alias_when_only_it_is_selected():
    field = pa.field("new", pa.int64(), metadata={types.FIELD_DETAILS: json.dumps({"aliases": ["old"]})})
    renamed = pa.table([[1]], pa.schema([field]))
    steps = "- union: x\n- field_selector: {v: .new}"
    assert run_steps(renamed, steps, x=[{"old": 2, "more": 0}]) == [{"v": 1}, {"v": 2}]
