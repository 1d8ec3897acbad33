import pytest

from refold.processors.limit import Limit
from support.pipelines import run_steps
from support.relational import mistake_text, random_orders, run_both_ways


@pytest.mark.parametrize(("rows", "skip"), [(0, 0), (3, 0), (100, 69), (70, 70), (10**30, 150), (5, 999)])
def test_takes_a_range_across_batches(rows, skip):
    table = random_orders(0, 200)
    assert run_both_ways(Limit(rows=rows, skip=skip), table)[0] == table.to_pylist()[skip : skip + rows]


def test_the_short_form():
    assert run_steps([{"a": 1}, {"a": 2}], "- limit: 1") == [{"a": 1}]
    assert "0" in mistake_text([{"a": 1}], "- limit: -1")
