"""Loads into one table on several days, whose records differ in their fields and shapes."""

import json
import re

import pytest

from refold.errors import RefoldError, RunError
from support.pipelines import json_lines, pipeline_of

FILE, SQLITE = "path: t.parquet", "path: t.sqlite, table: t"
LAKES = ["path: t, format: delta", "path: t, format: iceberg, table: t"]


def loaded(folder, table, options, *days, steps=""):
    for records in days:
        (folder / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        pipeline_of(f"from: in.jsonl\nsteps: [{steps}]\nto: {{{table}, {options}}}", folder).run()
    pipeline_of(f"from: {{{table}}}\nsteps: [{{sort: .id}}]\nto: back.jsonl", folder).run()
    return json_lines(folder / "back.jsonl")


@pytest.mark.parametrize(
    ("table", "more"), [*((each, "") for each in (FILE, SQLITE, *LAKES)), (SQLITE, "normalize: .id")]
)
@pytest.mark.parametrize(
    ("order", "stored", "new"),
    [
        (".seq?", {"seq": 5}, {}),
        ("coalesce(.seq?, .made)", {"seq": 5, "made": 1}, {"made": 2}),
        (".meta?.seq", {"meta": {"seq": 5}}, {}),
        (".meta.seq", {"meta": {"seq": 5}}, {"meta": None}),
        (".meta.seq?", {"meta": {"seq": 5, "by": "a"}}, {"meta": {"by": "b"}}),
    ],
)
def test_the_stored_order_counts_on_a_day_without_its_field(tmp_path, table, more, order, stored, new):
    days = [{"id": 1, "v": "kept", **stored}], [{"id": n, "v": "new", **new} for n in (1, 2)]
    found = loaded(tmp_path, table, f"mode: merge, key: .id, order: '{order}', {more}", *days)
    assert [record["v"] for record in found] == ["kept", "new"]


@pytest.mark.parametrize("table", LAKES)
def test_a_day_of_empty_objects_fits_a_stored_record(tmp_path, table):
    found = loaded(tmp_path, table, "mode: append", [{"id": 1, "o": {"a": 1}}], [{"id": 2, "o": {}}])
    assert [record["o"] for record in found] == [{"a": 1}, {"a": None}]


@pytest.mark.parametrize("table", [FILE, *LAKES])
@pytest.mark.parametrize("mode", ["mode: append", "mode: merge, key: .id"])
def test_a_field_that_is_only_ever_an_empty_object(tmp_path, table, mode):
    days = [{"id": 1, "o": {}, "l": [{}]}, {"id": 2, "o": None, "l": []}], [{"id": 3, "o": {}, "l": None}]
    assert loaded(tmp_path, table, mode, *days) == [*days[0], *days[1]]
    found = loaded(tmp_path, table, mode, [{"id": 4, "o": {"a": 1}, "l": [{}]}])
    assert [record["o"] for record in found] == [{"a": None}, None, {"a": None}, {"a": 1}]
    assert [record["l"] for record in found] == [[{}], [], None, [{}]]


@pytest.mark.parametrize("table", LAKES)
def test_a_record_like_the_stand_in_for_an_empty_one_is_refused(tmp_path, table):
    with pytest.raises(RefoldError, match="`rename` that field"):
        loaded(tmp_path, table, "mode: append", [{"id": 1, "o": {"$empty": True}}])


KEYED = [{"id": n, "o": {f"SKU-00{n}1": n}} for n in (2, 3)]


@pytest.mark.parametrize("table", [FILE, "path: t/, format: parquet", *LAKES])
@pytest.mark.parametrize("mode", ["mode: append", "mode: merge, key: .id"])
@pytest.mark.parametrize("few", [{}, {"SKU-0051": 5}])
def test_an_object_is_a_record_on_some_days_and_a_map_on_others(tmp_path, table, mode, few):
    days = [{"id": 1, "o": few}], KEYED, [{"id": 4, "o": few}]
    assert loaded(tmp_path, table, mode, *days) == [*days[0], *KEYED, *days[2]]


@pytest.mark.parametrize("table", LAKES)
def test_a_stored_map_takes_one_kind_of_value(tmp_path, table):
    with pytest.raises(RunError, match="several kinds of value"):
        loaded(tmp_path, table, "mode: append", KEYED, [{"id": 4, "o": {"SKU-0051": "x"}}])


@pytest.mark.parametrize(
    ("stored", "new", "expected"), [([{"a": 1}], {"a": 2}, [{"a": 2}]), ({"a": 1}, [], None)]
)
def test_the_advice_for_another_shape_works_on_every_day(tmp_path, stored, new, expected):
    days, merge = ([{"id": 1, "x": stored}], [{"id": 2, "x": new}]), "mode: merge, key: .id"
    with pytest.raises(RunError, match="cannot add to") as refused:
        loaded(tmp_path, FILE, merge, *days)
    advice = re.search("`(update: .*)`", str(refused.value))[1]
    found = loaded(tmp_path, FILE, merge, *days, steps=f"{{{advice}}}")
    assert [record["x"] for record in found] == [stored, expected]
