import pytest

from refold import PipelineError
from support.pipelines import run_steps

ORDERS = [
    {"id": 1, "home": {"city": "Oslo"}, "lines": [{"n": 2, "price": 3}, None, {"n": 1, "price": 5}]},
    {"id": 2, "home": None, "lines": None},
]


def test_new_fields_come_last_and_see_earlier_ones():
    records = run_steps(ORDERS, "- add: {twice: .id * 2, more: .twice + 1}")
    assert [list(record.items())[3:] for record in records] == [
        [("twice", 2), ("more", 3)],
        [("twice", 4), ("more", 5)],
    ]


def test_a_dotted_name_nests_in_a_new_or_an_existing_record():
    first, second = run_steps(ORDERS, "- add: {meta.of.id: .id, meta.city: .home.city, home.owner: .id}")
    assert (first["meta"], first["home"]) == ({"of": {"id": 1}, "city": "Oslo"}, {"city": "Oslo", "owner": 1})
    assert (second["meta"], second["home"]) == ({"of": {"id": 2}, "city": None}, None)


@pytest.mark.parametrize("path", [".lines[*].total", ".lines.total"])
def test_inside_an_array(path):
    steps = f"- add: {{'{path}': .n * .price + ^.id}}\n- field_selector: {{totals: .lines.total}}"
    assert run_steps(ORDERS, steps) == [{"totals": [7, None, 6]}, {"totals": []}]


def test_under_a_predicate_the_others_get_null():
    first, _ = run_steps(ORDERS, "- add: {'.lines{.n > 1}.bulk': true}")
    assert first["lines"] == [{"n": 2, "price": 3, "bulk": True}, None, {"n": 1, "price": 5, "bulk": None}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{id: 1}", "already there"),
        ("{id.x: 1}", "only a record"),
        ("{'.lines[0]': 1}", "must end in the name"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(PipelineError, match=message):
        run_steps(ORDERS, f"- add: {settings}")
