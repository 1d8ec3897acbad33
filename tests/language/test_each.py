"""`map` and its kin, and named items."""

import random
from decimal import Decimal

import pyarrow as pa
import pytest

import avpath
from avpath.kernels import BreakEven, loops

LINES = [
    {"sku": "b", "qty": 2, "cost": 0.0, "tags": ["x"]},
    {"sku": None, "qty": 5, "cost": float("nan"), "tags": []},
    {"sku": "a", "qty": None, "cost": -0.0, "tags": ["x", "b"]},
    {"sku": "b", "qty": 5, "cost": -1.0, "tags": ["b"]},
]
BATCH = pa.RecordBatch.from_pylist([{"id": 1, "lines": LINES}, {"id": 2, "lines": []}, {"id": 3}])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("map(.lines, ^.id)", [[1] * 4, [], None]),
        ("map(.lines[*], 7)", [[7] * 4, [], []]),
        ("map(^.lines, .qty)", [[2, 5, None, 5], [], None]),
        ("map(.lines, $l -> count(^.lines{.sku === $l.sku}))", [[2, 1, 1, 2], [], None]),
        ("map(.lines, $l -> any(^.lines, .qty > $l.qty))", [[True, False, False, False], [], None]),
        ("map(.lines, $l -> .tags{position($l) > 2})", [[[], [], [], ["b"]], [], None]),
        ("map(.lines, $l -> if(.qty > 2, long($l.qty) * position(), $n))", [[9, 5, 9, 15], [], None]),
        ("map(.lines, $n -> $n.qty)", [[2, 5, None, 5], [], None]),
        ("sort_by(.lines, .sku).qty", [[None, 2, 5, 5], [], []]),
        ('sort_by(.lines, .qty, "descending").sku', [[None, "b", "b", "a"], [], []]),
        ('sort_by(.lines, .sku, "descending", -.qty).qty', [[5, 2, None, 5], [], []]),
        ("sort_by(.lines, .cost).qty", [[5, 2, None, 5], [], []]),
        ("sort_by(.lines, -position())[0].cost", [-1.0, None, None]),
        ("distinct_by(.lines, .sku).qty", [[2, 5, None], [], []]),
        ("count(distinct_by(.lines[*], .sku, .qty))", [4, 0, 0]),
        ("group_by(.lines, .sku).key", [["b", None, "a"], [], []]),
        ("map(group_by(.lines, .qty), .items.sku)", [[["b"], [None, "b"], ["a"]], [], None]),
        ("max_by(.lines, .qty).tags", [[], None, None]),
        ("min_by(.lines{.qty == null}, .qty)", [None] * 3),
        ("max_by(.lines, .none?)", [None] * 3),
        ('any(.lines, .tags == "x")', [True, False, False]),
        ("all(map(.lines, .qty > 1))", [False, True, True]),
    ],
)
def test_value(text, expected):
    assert avpath.compile_expression(text, BATCH.schema, {"n": 9}).evaluate(BATCH).to_pylist() == expected


@pytest.mark.parametrize(
    ("text", "leaves"),
    [
        ("map(.lines, .qty * 2)", "qty"),
        ("map(sort_by(^.lines{.qty > 0}, .sku), $line -> $line.cost)", "qty sku cost"),
        ("max_by(distinct_by(.lines, .sku), .qty).cost", "sku qty cost"),
        ("map(sort_by(group_by(.lines, .sku), .key), sum(.items.qty))", "sku qty"),
        ("map(map(.lines, .), .qty)", "qty"),
    ],
)
def test_only_the_leaves_that_are_used_are_read(text, leaves):
    assert avpath.compile_expression(text, BATCH.schema).needs == {("lines", leaf) for leaf in leaves.split()}


@pytest.mark.parametrize("text", ["sort_by(.lines, .sku)", "group_by(.lines, .sku)", "min_by(.lines, .qty)"])
def test_items_that_are_given_whole_are_read_whole(text):
    assert avpath.compile_expression(text, BATCH.schema).needs == {("lines",)}


@pytest.mark.parametrize(("longest", "is_compiled"), [(6, False), (6, True), (300, False)])
@pytest.mark.parametrize(
    "keys",
    [
        ["", "a", "ab", "b", "Z", "é", "a\0"],
        ["1234567", "1234567\0", "12345678", "1234567é", "123456789", "123456", "1234568"],
        [-(2**63), 2**63 - 1, 0, -1],
        [float("-inf"), -2.5, -1.0, 0.0, -0.0, 1e300],
        [Decimal("1.5"), Decimal("-10.25")],
        [True, False],
    ],
)
def test_short_and_long_arrays_are_sorted_as_in_python(keys, longest, is_compiled, monkeypatch):
    monkeypatch.setattr(loops, "_break_even", BreakEven(-1 if is_compiled else float("inf")))
    rng = random.Random(1)
    arrays = [
        [{"key": rng.choice([*keys, None]), "tie": rng.randrange(2), "at": at} for at in range(length)]
        for length in rng.choices(range(longest), k=20)
    ]
    batch = pa.RecordBatch.from_pydict({"items": arrays})[1:]
    found = avpath.compile('sort_by(.items, .key, "descending", .tie).at', batch.schema).select(batch)
    for items, positions in zip(arrays[1:], found.to_pylist(), strict=True):
        items.sort(key=lambda item: item["tie"])
        items.sort(key=lambda item: (item["key"] is not None, item["key"]), reverse=True)
        assert positions == [item["at"] for item in items]
