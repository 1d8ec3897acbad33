import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from avpath import types
from avpath.errors import BadValuesError
from avpath.values import from_python, from_records, to_python, to_records

MIXED = types.union_field(
    "v", [pa.field("double", pa.float64()), pa.field("long", pa.int64()), pa.field("string", pa.string())]
)


@pytest.mark.parametrize(
    ("field", "values"),
    [
        (MIXED, [1, 1.0, "1", None]),
        (pa.field("", pa.map_(pa.string(), pa.list_(MIXED))), [{"a": [1]}, None, {}, {"b": [], "c": ["x"]}]),
        (pa.field("", pa.struct([])), [{}, None, {}]),
        (pa.field("", pa.decimal256(50, 2)), [Decimal("1" * 48 + ".25"), Decimal("0.00")]),
        (pa.field("", pa.timestamp("ms")), [dt.datetime(1969, 1, 2, 3, 4, 5, 6000), None]),
        (pa.field("", pa.timestamp("ns")), [dt.datetime(2020, 1, 1), "2020-01-01T00:00:00.000000001"]),
        (pa.field("", pa.date32()), [dt.date(9999, 12, 31), None]),
    ],
)
def test_values_come_back_unchanged_also_from_a_slice(field, values):
    array = from_python(values, field)
    assert repr(to_python(array, field)) == repr(values)
    assert repr(to_python(array[1:], field)) == repr(values[1:])


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.int32(), 2**31),
        (pa.int64(), 1.5),
        (pa.int64(), True),
        (pa.int64(), float("nan")),
        (pa.float64(), 2**53 + 1),
        (pa.float32(), 0.123456789012),
        (pa.decimal128(4, 2), Decimal("1.234")),
        (pa.decimal128(4, 2), 100),
        (pa.string(), 1),
        (pa.string(), "\ud800"),
        (pa.date32(), dt.datetime(2020, 1, 1, 12)),
        (pa.timestamp("ms"), dt.datetime(2020, 1, 1, microsecond=1)),
        (pa.timestamp("us", "UTC"), dt.datetime(2020, 1, 1)),
        (pa.struct([("a", pa.int64())]), {"b": 1}),
    ],
)
def test_a_value_that_would_change_is_refused(kind, value):
    with pytest.raises(BadValuesError) as raised:
        from_python([None, value], pa.field("", kind))
    assert raised.value.rows == [1]


def test_the_reason_names_the_path_and_the_value():
    schema = pa.schema([("lines", pa.list_(pa.struct([("n", pa.int64())])))])
    with pytest.raises(BadValuesError, match=r'record 1: \.lines\[1\]\.n: "x" does not fit long'):
        from_records([{"lines": [{"n": 1}, {"n": "x"}]}], schema)


def test_records_without_fields_keep_their_count():
    assert to_records(from_records([{}, {}], pa.schema([]))) == [{}, {}]


def test_the_values_of_a_map_stay_a_union():
    schema = pa.schema([("m", pa.map_(pa.string(), MIXED.with_name("value")))])
    assert to_records(from_records([{"m": {"k": "x"}}], schema)) == [{"m": {"k": "x"}}]


def test_nanosecond_times_make_the_round_trip():
    field = pa.field("", pa.time64("ns"))
    times = pa.array([1, 1_000, 45_296_123_456_780, 86_399_999_999_999, None], field.type)
    assert from_python(to_python(times, field), field) == times


@pytest.mark.parametrize("text", ["24:00:00.000000001", "12:00:00.000000001Z", "12", "noon"])
def test_other_text_is_no_time(text):
    with pytest.raises(BadValuesError, match="does not fit time"):
        from_python([text], pa.field("", pa.time64("ns")))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("1.5"), "1.5"),
        ({"é": [True, None, float("nan")]}, '{"é":[true,null,NaN]}'),
        (dt.date(2020, 1, 2), "2020-01-02"),
        ("\ud800", r'"\ud800"'),
        (["a" * 100], '["' + "a" * 75 + "..."),
    ],
)
def test_the_reason_spells_the_value_as_json(value, text):
    with pytest.raises(BadValuesError) as raised:
        from_records([{"unit price": value}], pa.schema([("unit price", pa.int64())]))
    assert list(raised.value.reasons) == [f'."unit price": {text} does not fit long']
