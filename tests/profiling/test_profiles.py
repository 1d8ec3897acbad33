import datetime as dt
import json
import math
from decimal import Decimal
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from refold.formats.memory import MemoryReader
from refold.profiling import profile_table
from refold.profiling.sketches import MOST_VALUES, Tally
from refold.profiling.values import TopValue
from support.history import command, put, saved


def by_path(table):
    return {field.path: field for field in profile_table(table)}


def test_every_leaf_is_counted_at_any_depth():
    records = [
        {"skipped": 0, "orders": [{"sku": "z"}]},
        {"id": 1, "orders": [{"sku": "a", "price": 2.5}, {"sku": "b"}, {"sku": "a"}]},
        {"id": "x", "orders": []},
        {"id": 7, "orders": None},
    ]
    fields = by_path(MemoryReader.of_records(records).table.slice(1))
    assert (fields[".orders"].nulls, fields[".orders"].min, fields[".orders"].max) == (1, 0, 3)
    assert fields[".orders[*].sku"].top == [TopValue("a", 2), TopValue("b", 1)]
    assert (fields[".orders[*].price"].count, fields[".orders[*].price"].nulls) == (3, 2)
    assert (fields[".id(long)"].max, fields[".id(string)"].count) == (7, 1)
    assert (fields[".skipped"].nulls, fields[".skipped"].distinct) == (3, 0)
    assert not any(field.estimated for field in fields.values())


@pytest.mark.parametrize(
    ("array", "lowest", "highest"),
    [
        (pa.array([2**63 - 1, -(2**63)]), -(2**63), 2**63 - 1),
        (pa.array([2**62 + 1, 2**62]), 2**62, 2**62 + 1),
        (pa.array([1.7e308, -1.7e308, math.nan, math.inf]), -1.7e308, 1.7e308),
        (pa.array([0.5, 0.25], pa.float32()), 0.25, 0.5),
        (pa.array([Decimal("1.10"), Decimal("-3.00")]), "-3.00", "1.10"),
        (pa.array([Decimal(10**50), Decimal(1)]), "1", str(10**50)),
        (pa.array([dt.date(2020, 3, 1), dt.date(1, 1, 1)]), "0001-01-01", "2020-03-01"),
        (pa.array([86_400, 0], pa.timestamp("ms", "UTC")), "1970-01-01T00:00:00", "1970-01-01T00:01:26"),
        (pa.array([dt.time(5), dt.time(4)]), "04:00:00", "05:00:00"),
        (pa.array([True, False]), False, True),
        (pa.array([b"\xff", b"\x00"], pa.binary(1)), "AA==", "/w=="),
        (pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())), 0, 1),
    ],
    ids=lambda value: str(value.type) if isinstance(value, pa.Array) else "",
)
def test_every_type_has_its_range(array, lowest, highest):
    column = pa.chunked_array([array[:1], pa.nulls(1, array.type), array[1:]])
    field = by_path(pa.table({"x": column}))[".x"]
    shown = [end[:19] if field.type == "timestamp" else end for end in (field.min, field.max)]
    assert (shown, field.distinct, field.nulls) == ([lowest, highest], 2, 1)
    assert field.not_finite == len(array) - 2
    assert not field.histogram or (field.histogram[0].count, sum(b.count for b in field.histogram)) == (1, 2)


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64(), pa.string(), pa.decimal128(20)], ids=str)
def test_many_distinct_values_give_labelled_estimates(kind):
    numbers = np.arange(60_000)
    numbers[40_000::2] = 5  # frequent only late
    batches = pa.table({"x": pa.array(numbers).cast(kind)}).to_batches(7_000)
    (field,) = profile_table(pa.Table.from_batches(batches))
    assert {"distinct", "top"} <= set(field.estimated)
    assert field.distinct == pytest.approx(50_000, rel=0.04)
    assert int(field.top[0].value) == 5
    assert 9_900 < field.top[0].count <= 10_001
    if field.histogram:
        assert "histogram" in field.estimated
        assert field.histogram[0].count == pytest.approx(13_000, rel=0.1)


def test_memory_does_not_grow_with_the_values():
    short, long = Tally(pa.int64()), Tally(pa.string())
    for start in range(0, 30_000, 3_000):
        short.add(pa.array(range(start, start + 3_000)))
        long.add(pa.array([f"{start + n:20000}" for n in range(60)]))
        assert len(short.values) <= MOST_VALUES
        assert long.values.nbytes < 5 << 20
    assert long.distinct == 600


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.texts.append(data)


def test_a_run_reports_on_what_it_wrote_and_data_stays_text(tmp_path):
    markup = '"><script src=x></script>'
    put(tmp_path / "in.jsonl", *({"id": number, "<img>": markup} for number in range(5)))
    pipeline = saved(tmp_path, "from: in.jsonl\nsteps: [{filter: .id > 1}]\nto: [a.jsonl, b.csv]")
    as_json, page = map(
        Path, json.loads(command("run", pipeline.origin, "--profile-data", "--json"))["data_profile"]
    )
    outputs = json.loads(as_json.read_text())["outputs"]
    assert [(each["records"], each["fields"][0]["min"]) for each in outputs] == [(3, 2), (3, 2)]
    parsed = Page(page.read_text())
    assert not parsed.tags & {"script", "img", "link", "src", "href"}
    assert {markup, '."<img>"'} <= set(parsed.texts)


def test_a_restart_for_a_late_field_counts_no_record_twice(tmp_path):
    source = Path(__file__).parents[1] / "data/inputs/jsonl_int_then_float/input.jsonl.gz"
    report = saved(tmp_path, f"from: {source}\nto: out.parquet").run(profile_data=True)
    (output,) = json.loads(Path(report.data_profile[0]).read_text())["outputs"]
    assert output["fields"][0]["count"] == report.written > 25_000
