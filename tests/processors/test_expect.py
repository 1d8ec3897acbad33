import pyarrow as pa
import pytest

from refold.errors import RunError
from refold.plugins.binding import Binding
from refold.plugins.processor import RowStep
from refold.processors.expect import Expect
from support.pipelines import pipeline_of, run_steps
from support.relational import AMPLE, ORDERS, TINY, mistake_text, random_orders, run_both_ways, run_whole

RECORDS = [
    {"id": 1, "name": "a", "mail": None, "tags": ["x"]},
    {"id": 2, "name": "A", "mail": None, "tags": ["y", None]},
    {"id": 3, "name": "a", "mail": "m", "tags": []},
]


@pytest.mark.parametrize(
    "settings",
    [
        ".id > 0",
        "{unique: .mail}",
        "{unique: [.name, .id], not_null: [.id, .tags], that: .id < 4}",
        "{rows: 3}",
        "{rows: {min: 1, max: 3}}",
    ],
)
def test_records_that_are_as_expected_pass_unchanged(settings):
    assert run_steps(RECORDS, f"- expect: {settings}") == RECORDS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (".id < 3", 'expected .id < 3, but found {"id":3}'),
        ("{unique: .id, that: .id < 3}", "expected .id < 3"),
        ("{unique: .name}", 'expected .name to be unique, but "a" occurs more than once'),
        ("{not_null: .mail}", 'expected .mail not to be null, but it is in {"id":1,'),
        ("{not_null: '.tags[*]'}", 'but it is in {"id":2,'),
        ("{rows: 0}", "to be 0, but it is 3"),
        ("{rows: {min: 4}}", "to be at least 4, but it is 3"),
        ("{rows: {max: 2}}", "to be at most 2, but it is 3"),
    ],
)
def test_a_breach_names_the_value(settings, message):
    with pytest.raises(RunError) as caught:
        run_steps(RECORDS, f"- expect: {settings}")
    assert message in str(caught.value)


def test_a_field_that_is_dropped_later_is_still_checked():
    with pytest.raises(RunError, match="mail"):
        run_steps(RECORDS, "- expect: {not_null: .mail}\n- field_selector: {id: .id}")


def test_the_first_repeat_is_found_in_memory_and_spilled():
    table, step = random_orders(0), Expect(unique=".id")
    assert run_both_ways(step, table)[0] == table.to_pylist()
    for memory in (AMPLE, TINY):
        with pytest.raises(RunError, match="but 250 occurs"):
            run_whole(step, pa.concat_tables([table, table.slice(250)]), memory)


def test_checks_of_single_records_need_no_whole_step():
    assert isinstance(Expect(that=".id > 0", not_null=".city").bind(ORDERS, Binding()), RowStep)


def test_expecting_nothing_is_a_mistake():
    assert "nothing is expected" in mistake_text(RECORDS, "- expect: {}")


@pytest.mark.parametrize("settings", [".id != 0 || .n == 0", "{not_null: .last}", "{unique: .id}"])
@pytest.mark.parametrize("before", ["{filter: .n != 1}", "{sort: .n}"])
def test_a_breach_names_file_and_line(settings, before, tmp_path):
    (tmp_path / "a.csv").write_text("id,n,last\n0,0,x\n")
    (tmp_path / "b.csv").write_text("id,n,last\n1,1,x\n2,2,x\n0,3,\n")
    text = f"{{from: '*.csv', steps: [{before}, {{expect: {settings}}}], to: o.json, rejects: bad.jsonl}}"
    with pytest.raises(RunError, match=r"b\.csv, line 4: expect: expected"):
        pipeline_of(text, tmp_path).run()
