import pytest

from refold import PipelineError
from support.pipelines import run_steps, run_steps_to_table

PEOPLE = [
    {"id": 1, "home": {"city": "Oslo", "zip": "0150"}, "pets": [{"name": "Rex", "age": 3}], "note": "a"},
    {"id": 2, "home": None, "pets": [], "note": None},
]


def test_a_record_with_no_match_is_kept():
    steps = """
    - field_selector:
        first: .pets[0].name
        old: .pets{.age > 2}.name
    """
    assert run_steps(PEOPLE, steps) == [{"first": "Rex", "old": ["Rex"]}, {"first": None, "old": []}]


def test_a_dotted_name_builds_a_record_where_its_first_row_is():
    table = run_steps_to_table(
        PEOPLE, "- field_selector: {geo.city: .home.city, id: .id, geo.code.zip: .home.zip}"
    )
    assert table.column_names == ["geo", "id"]
    assert not table.schema.field("geo").nullable
    assert table["geo"].to_pylist()[1] == {"city": None, "code": {"zip": None}}


def test_simple_mode_keeps_nesting_and_input_order_and_renames():
    steps = """
    - field_selector:
        - .pets[*].name: called
        - .home.zip
        - .id
    """
    records = run_steps(PEOPLE, steps)
    assert records == [
        {"id": 1, "home": {"zip": "0150"}, "pets": [{"called": "Rex"}]},
        {"id": 2, "home": None, "pets": []},
    ]
    assert list(records[0]) == ["id", "home", "pets"]


def test_a_ticked_record_keeps_all_its_fields():
    records = run_steps(PEOPLE, "- field_selector: [.home, {.home.city: town}]")
    assert records[0] == {"home": {"town": "Oslo", "zip": "0150"}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{geo: .id, geo.city: .id}", "both a field and the record"),
        ("{2nd: .id}", "'2nd' is no output name"),
        ("{}", "at least one field"),
        ("[]", "at least one field"),
        (".id", "expected `name: path` lines"),
        ("['.pets[0].name']", "pets"),
        ("[.id, {.note: id}]", "two fields would be named 'id'"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(PipelineError, match=message):
        run_steps(PEOPLE, f"- field_selector: {settings}")
