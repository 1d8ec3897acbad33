import pyarrow as pa
import pytest

from refold import PipelineError
from support.pipelines import run_steps

RECORDS = [
    {"id": 1, "xs": [10, None], "z": "a"},
    {"id": 2, "xs": [], "z": "b"},
    {"id": 3, "xs": None, "z": "c"},
]


def test_an_empty_or_null_array_keeps_its_record():
    records = run_steps(RECORDS, "- explode: .xs")
    assert [tuple(record.values()) for record in records] == [
        (1, 10, "a"),
        (1, None, "a"),
        (2, None, "b"),
        (3, None, "c"),
    ]


def test_drop_empty_and_position():
    records = run_steps(RECORDS, "- explode: {path: .xs, drop_empty: true, position: at}")
    assert [tuple(record.values()) for record in records] == [(1, 10, 0, "a"), (1, None, 1, "a")]


def test_an_array_below_a_record_that_may_be_null():
    records = [{"o": {"k": "a", "xs": [{"n": 1}, {"n": 2}]}}, {"o": None}]
    assert run_steps(records, "- explode: .o.xs") == [
        {"o": {"k": "a", "xs": {"n": 1}}},
        {"o": {"k": "a", "xs": {"n": 2}}},
        {"o": None},
    ]


def test_a_sliced_map_gives_keys_and_values():
    entries = pa.array([[("x", 0)], [("a", 1), ("b", None)], []], pa.map_(pa.string(), pa.int64()))
    assert run_steps(pa.table({"m": entries}).slice(1), "- explode: .m") == [
        {"m": {"key": "a", "value": 1}},
        {"m": {"key": "b", "value": None}},
        {"m": None},
    ]


def test_records_multiply_though_no_later_step_reads_the_array():
    assert run_steps(RECORDS, "- explode: .xs\n- field_selector: [.id]") == [{"id": n} for n in (1, 1, 2, 3)]


@pytest.mark.parametrize(
    ("path", "message"), [(".a.b", "explode .a first"), (".id", "not long"), (".", "one array")]
)
def test_mistakes(path, message):
    with pytest.raises(PipelineError, match=message):
        run_steps([{"id": 1, "a": [{"b": [1]}]}], f"- explode: {path}")
