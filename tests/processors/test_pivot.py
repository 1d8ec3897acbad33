import pytest

from refold.errors import RunError
from refold.processors.pivot import Pivot
from support.pipelines import run_steps
from support.relational import grouped, mistake_text, random_orders, run_both_ways

SALES = [
    {"region": "west", "quarter": "Q2", "amount": 1},
    {"region": "east", "quarter": "Q1", "amount": 2},
    {"region": "west", "quarter": "Q2", "amount": 4},
]


def pivot(values, cell="sum(.amount)"):
    return f"- pivot: {{by: {{region: .region}}, column: .quarter, values: {values}, cell: {cell}}}"


def test_each_value_becomes_a_field():
    assert run_steps(SALES, pivot("[Q1, Q2, Q3]")) == [
        {"region": "west", "Q1": None, "Q2": 5, "Q3": None},
        {"region": "east", "Q1": 2, "Q2": None, "Q3": None},
    ]
    assert run_steps(SALES, pivot("[Q1, Q2]", "count()"))[0] == {"region": "west", "Q1": 0, "Q2": 2}


def test_agrees_with_python_in_memory_and_spilled():
    table = random_orders(0)
    step = Pivot(by={"city": ".city"}, column=".id % 3", values=[2, 0, 1], cell="list(.id)", prefix="r")
    assert run_both_ways(step, table)[0] == [
        {"city": city}
        | {f"r{rest}": [row["id"] for row in rows if row["id"] % 3 == rest] for rest in range(3)}
        for (city,), rows in grouped(table.to_pylist(), "city").items()
    ]


def test_a_value_that_is_not_listed_is_a_bad_record():
    with pytest.raises(RunError, match=r'record 2.*\.quarter is "Q1", which is not in `values`'):
        run_steps(SALES, pivot("[Q2]"))


def test_mistakes():
    assert "'Q1' is listed twice" in mistake_text(SALES, pivot("[Q1, Q2, Q1]"))
    assert "two fields would be named 'region'" in mistake_text(SALES, pivot("[region]"))
