from decimal import Decimal

import pyarrow as pa
import pytest

from refold.errors import RunError
from refold.processors.window import Window
from support.pipelines import run_steps
from support.relational import grouped, mistake_text, origin_of, random_orders, run_both_ways, sorted_by


def naive_window(rows):
    """Adds the fields to the rows of one group, which are in window order."""
    cities = [row["city"] for row in rows]
    prices, shops = [], []
    for index, row in enumerate(rows):
        prices += [] if row["price"] is None else [row["price"] + (prices[-1] if prices else 0)]
        shops += [] if row["shop"] is None else [row["shop"]]
        row |= {
            "row_number()": index + 1,
            "rank()": cities.index(row["city"]) + 1,
            "dense_rank()": len(set(cities[: index + 1])),
            "lag(.tags)": rows[index - 1]["tags"] if index else None,
            "lead(.id, 40)": rows[index + 40]["id"] if index + 40 < len(rows) else None,
            "running_sum(.price)": prices[-1] if prices else None,
            "running_sum(.shop)": sum(shops) if shops else None,
            "running_count(.price)": len(prices),
            "running_average(.id)": sum(each["id"] for each in rows[: index + 1]) / (index + 1),
        }


@pytest.mark.parametrize("names", [[], ["shop"], ["city"], ["shop", "city"]])
def test_agrees_with_python_in_memory_and_spilled(names):
    table = random_orders(len(names), 300)
    expected = table.to_pylist()
    for rows in grouped(expected, *names).values():
        naive_window(sorted_by(rows, ("city", True)))
    step = Window(
        by=[f".{name}" for name in names],
        order={"by": ".city", "descending": True},
        fields={text: text for text in expected[0] if text.endswith(")")},
    )
    assert run_both_ways(step, table) == (expected, [origin_of(row["id"]) for row in expected])


def test_without_an_order_the_input_order_counts():
    table = pa.table({"x": [Decimal("1.5"), None, Decimal("-2.0")]})
    result = run_steps(table, "- window: {fields: {n: row_number(), s: running_sum(.x)}}")
    assert [(row["n"], str(row["s"])) for row in result] == [(1, "1.5"), (2, "1.5"), (3, "-0.5")]


def test_an_overflow_fails_the_run():
    with pytest.raises(RunError, match="too large for long"):
        run_steps([{"x": 2**63 - 1}, {"x": 1}], "- window: {fields: {s: running_sum(.x)}}")


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("r: rank()", "needs an `order`"),
        ("r: lag(.x, .x)", "must be a whole number"),
        ("r: lag(.x, -1)", "must be a whole number"),
        ("r: sum(.x)", "running_sum"),
        ("x: row_number()", "two fields would be named 'x'"),
    ],
)
def test_mistakes(field, message):
    assert message in mistake_text([{"x": 1}], f"- window:\n    fields:\n      {field}")
