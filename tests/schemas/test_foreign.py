import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from avpath import types
from avpath.values import to_records
from refold.schemas.foreign import adopt, adopt_schema

ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
TAGS = pa.array([0, 1, 0], pa.int8())
SPARSE = pa.UnionArray.from_sparse(TAGS, [pa.array([1, 2, None], pa.int8()), pa.array(["a", "b", "c"])])
DENSE = pa.UnionArray.from_dense(
    TAGS, pa.array([0, 0, 1], pa.int32()), [pa.array([1, None]), pa.array(["b"])]
)


def column(value, kind):
    return pa.array([value, value, None], kind)


@pytest.mark.parametrize(
    ("array", "described", "value"),
    [
        (column(255, pa.uint8()), "int", 255),
        (column(2**64 - 1, pa.uint64()), "decimal(20, 0)", 2**64 - 1),
        (column(1.5, pa.float16()), "float", 1.5),
        (column(Decimal("1.5"), pa.decimal32(3, 1)), "decimal(3, 1)", Decimal("1.5")),
        (column(Decimal(1200), pa.decimal128(2, -2)), "decimal(4, 0)", 1200),
        (column("a", pa.string_view()), "string", "a"),
        (column("a", pa.large_string()).dictionary_encode(), "string", "a"),
        (pc.run_end_encode(column("a", pa.string())), "string", "a"),
        (column(0, pa.timestamp("s", "Asia/Tokyo")), "timestamp", dt.datetime(1970, 1, 1, tzinfo=dt.UTC)),
        (column(dt.date(2020, 1, 2), pa.date64()), "date", dt.date(2020, 1, 2)),
        (column(90_500, pa.duration("ms")), "string", "PT90.5S"),
        (column((1, 2, 10**10), pa.month_day_nano_interval()), "string", "P1M2DT10S"),
        (column(ID.bytes, pa.uuid()), "string", str(ID)),
        (column(1, pa.bool8()), "boolean", True),
        (column("{}", pa.json_()), "string", "{}"),
        (column([1, 2], pa.list_(pa.int8(), 2)), "array<int>", [1, 2]),
        (column([1], pa.large_list_view(pa.uint32())), "array<long>", [1]),
        (column([("k", 1)], pa.map_(pa.large_string(), pa.int8())), "map<int>", {"k": 1}),
        (column([(1, "v")], pa.map_(pa.int8(), pa.string())), "array<record>", [{"key": 1, "value": "v"}]),
        (SPARSE, "int | string", "b"),
        (DENSE, "long | string", "b"),
        (
            pa.StructArray.from_arrays([SPARSE], ["u"], mask=pa.array([False, False, True])),
            "record",
            {"u": "b"},
        ),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_values_survive(array, described, value):
    batch = pa.record_batch({"a": array})[1:]
    schema = adopt_schema(batch.schema)
    adopted = adopt(batch, schema)
    adopted.validate(full=True)
    assert types.describe(schema[0]) == described
    assert to_records(adopted) == [{"a": value}, {"a": None}]
    assert adopt_schema(schema).equals(schema, check_metadata=True)
    assert len(adopt(batch[:0], schema)) == 0


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match=r"two fields are named \.r\.x"):
        adopt_schema(pa.schema({"r": pa.struct([("x", pa.int8()), ("x", pa.int8())])}))


def test_a_value_out_of_range_names_its_field():
    batch = pa.record_batch({"far": pa.array([2**62], pa.timestamp("s"))})
    with pytest.raises(ValueError, match=r"\.far"):
        adopt(batch, adopt_schema(batch.schema))


def test_a_union_tag_out_of_range_is_refused():
    union = types.union_field("u", [pa.field("a", pa.int32()), pa.field("b", pa.string())])
    batch = pa.record_batch([pa.array([None, {"$tag": 2}], union.type)], pa.schema([union]))
    assert to_records(adopt(batch[:1], batch.schema)) == [{"u": None}]
    with pytest.raises(ValueError, match="'u' has a tag"):
        adopt(batch, batch.schema)
