import pyarrow as pa
import pytest

from refold import PipelineError
from support.pipelines import run_steps, run_steps_to_table

ORDER = {
    "id": 1,
    "buyer": {"name": "a", "home": {"city": "b"}},
    "lines": [{"item": {"sku": "c"}}],
    "opts": {},
}


def test_the_whole_record_is_flattened_in_place_but_not_arrays_or_empty_records():
    (record,) = run_steps([ORDER], "- flatten: .")
    assert list(record.items()) == [
        ("id", 1),
        ("buyer_name", "a"),
        ("buyer_home_city", "b"),
        ("lines", ORDER["lines"]),
        ("opts", {}),
    ]


def test_a_nested_record_dissolves_into_its_parent():
    (record,) = run_steps([ORDER], "- flatten: {path: .buyer.home, separator: .}")
    assert record["buyer"] == {"name": "a", "home.city": "b"}


def test_each_element_of_an_array_is_flattened():
    assert run_steps([ORDER], "- flatten: .lines[*]")[0]["lines"] == [{"item_sku": "c"}]


def test_the_fields_of_a_null_record_are_null():
    child = pa.field("n", pa.int64(), False)
    records = pa.StructArray.from_arrays([pa.array([1, 2])], fields=[child], mask=pa.array([False, True]))
    table = run_steps_to_table(pa.table({"r": records}), "- flatten: .r")
    assert table.to_pydict() == {"r_n": [1, None]}
    assert table.schema.field("r_n").nullable


def test_a_name_clash_is_a_mistake():
    with pytest.raises(PipelineError, match="two fields would be named 'a_b'"):
        run_steps([{"a": {"b": 1}, "a_b": 2}], "- flatten: .")


def test_a_scalar_cannot_be_flattened():
    with pytest.raises(PipelineError, match="only records can be flattened, not long"):
        run_steps([ORDER], "- flatten: .id")


def test_the_whole_record_is_flattened_by_default():
    assert run_steps([{"a": {"b": 1}}], "- flatten: {separator: __}") == [{"a__b": 1}]
