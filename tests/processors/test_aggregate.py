from decimal import Decimal
from functools import reduce
from operator import add

import pyarrow as pa
import pytest

from refold.errors import RunError
from refold.processors.aggregate import Aggregate
from refold.relational import accumulators
from support.pipelines import run_steps
from support.relational import grouped, mistake_text, origin_of, random_orders, run_both_ways


def present(rows, name):
    return [row[name] for row in rows if row[name] is not None]


def tags(rows):
    return [tag for row in rows for tag in row["tags"] or []]


def total(values):
    return reduce(add, values) if values else None


REFERENCE = {
    "count()": len,
    "count(.city)": lambda rows: len(present(rows, "city")),
    "count(.tags[*].n)": lambda rows: len(present(tags(rows), "n")),
    "count_distinct(.city)": lambda rows: len(set(present(rows, "city"))),
    "count_distinct(.tags)": lambda rows: len(set(map(str, present(rows, "tags")))),
    "sum(.shop)": lambda rows: total(present(rows, "shop")),
    "sum(.price)": lambda rows: total(present(rows, "price")),
    "sum(.tags[*].n)": lambda rows: total(present(tags(rows), "n")),
    "average(.id)": lambda rows: total(present(rows, "id")) / len(rows),
    "min(.price)": lambda rows: min(present(rows, "price"), default=None),
    "max(.shop)": lambda rows: max(present(rows, "shop"), default=None),
    "max(.city)": lambda rows: max(present(rows, "city"), default=None),
    "first(.tags)": lambda rows: rows[0]["tags"],
    "first(.tags[*])": lambda rows: next(iter(tags(rows)), None),
    "last(.city)": lambda rows: rows[-1]["city"],
    "list(.city)": lambda rows: [row["city"] for row in rows],
    "list(.tags[*])": tags,
}


@pytest.mark.parametrize("names", [[], ["shop"], ["city"], ["city", "shop"]])
def test_agrees_with_python_in_memory_and_spilled(names):
    table = random_orders(len(names), 250)
    step = Aggregate(by={name: f".{name}" for name in names}, fields={text: text for text in REFERENCE})
    groups = grouped(table.to_pylist(), *names)
    records, origins = run_both_ways(step, table)
    assert records == [
        dict(zip(names, key, strict=True)) | {text: naive(rows) for text, naive in REFERENCE.items()}
        for key, rows in groups.items()
    ]
    assert origins == [origin_of(rows[0]["id"]) for rows in groups.values()]


def test_without_keys_an_empty_input_gives_one_record():
    empty = pa.table({"x": pa.array([], pa.int64())})
    fields = "{n: count(), s: sum(.x), a: average(.x), m: min(.x), l: list(.x), d: count_distinct(.x)}"
    expected = {"n": 0, "s": None, "a": None, "m": None, "l": [], "d": 0}
    assert run_steps(empty, f"- aggregate: {{fields: {fields}}}") == [expected]
    assert run_steps(empty, f"- aggregate: {{by: {{x: .x}}, fields: {fields}}}") == []


def summed(values, function="sum"):
    return run_steps(pa.table({"x": values}), f"- aggregate: {{fields: {{s: {function}(.x)}}}}")[0]["s"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**63 - 1, 2**63 - 1, -(2**63)], 2**63 - 2),
        ([-(2**63), None], -(2**63)),
        (pa.array([2**31 - 1] * 2, pa.int32()), 2**32 - 2),
        ([Decimal("0.10"), Decimal("-0.35"), None], Decimal("-0.25")),
        ([Decimal(10**50), Decimal(-1)], Decimal(10**50 - 1)),
        ([float("inf"), 1.0], float("inf")),
        ([[1, 2], None, [3]], 6),
        ([None], None),
    ],
)
def test_sums_are_exact(values, expected):
    assert summed(values) == expected


@pytest.mark.parametrize("values", [[2**63 - 1, 1], [-(2**63), -1], [Decimal(6 * 10**37)] * 2, [1e308] * 2])
def test_an_overflow_fails_the_run(values):
    with pytest.raises(RunError, match=r"sum\(\.x\) is too large"):
        summed(values)


def test_averages_neither_overflow_nor_lose_the_sign():
    assert summed([2**63 - 1] * 3, "average") == 2.0**63
    assert summed([Decimal("-0.10"), Decimal("-0.40")], "average") == -0.25


def test_extremes_keep_their_type():
    assert summed([Decimal(10**30), Decimal(-(10**30))], "min") == Decimal(-(10**30))
    assert summed([True, False, None], "min") is False
    assert summed([1.0, float("nan")], "min") == 1.0
    assert summed([None], "max") is None


def test_a_list_past_the_record_limit_fails_the_run(monkeypatch):
    monkeypatch.setattr(accumulators, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(RunError, match=r"list\(\.x\) is larger than a record may be"):
        summed(["x" * 600] * 2, "list")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sum(.text)", "sum needs numbers, not string"),
        ("summ(.n)", "did you mean sum(...)?"),
        ("sum(.n) + 1", "must be one call of"),
        ("sum()", "wrong number of arguments"),
        ("sum(.txet)", "did you mean .text?"),
    ],
)
def test_mistakes(call, message):
    assert message in mistake_text([{"text": "a", "n": 1}], f"- aggregate:\n    fields:\n      x: {call}")


def test_mistakes_in_keys_and_fields_come_together():
    text = mistake_text([{"a": 1}], "- aggregate: {by: {k: .nope}, fields: {x: sum(.neither)}}")
    assert text.count("pipeline.yaml:") == 2


def test_paths_as_keys_keep_their_names_and_avg_is_average():
    records = [{"a": {"k": 1}, "n": 1}, {"a": {"k": 1}, "n": 2}]
    assert run_steps(records, "- aggregate: {by: .a.k, fields: {n: avg(.n)}}") == [{"k": 1, "n": 1.5}]
    assert "needs a name of its own" in mistake_text(records, "- aggregate: {by: [.n, .a.n]}")
