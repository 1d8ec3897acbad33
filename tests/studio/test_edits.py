"""Edits change what they are about, and leave the rest of the text alone."""

import random
from copy import deepcopy

import pytest
from pydantic import TypeAdapter

from refold.errors import PipelineError
from refold.pipeline.yaml_text import parse_document
from refold.studio.edits import Edit
from refold.studio.wire import from_wire, to_wire
from refold.studio.yaml_rewrite import rewrite

ORDERS = """\
# Kept for the audit.
name: 'Orders'   # shown in the list
parameters: {zip: 01, big: 1e3}

from: orders.csv  # nightly
steps:
# only paid ones
-   filter: .paid == "yes"  # not "y"

-   name: pick
    field_selector:
        # the key
        id: ._1
        zip:   "$zip"   # as text
to:
    path: out.csv   # for billing
    mode: create
# the end
"""
FLOWS = """\
flows:
  # who bought
  people:
    from: people.csv
    steps:
      # no tests
      - filter: .real
  orders:
    from: orders.csv
    steps:
      - join:
          with: people  # by id
          match: {.person: .id}
      - union: [people]
"""


def edited(text, **edit):
    document = parse_document(text, "p.yaml")
    data = deepcopy(document.data)
    node = TypeAdapter(Edit).validate_python(edit).apply(data)
    return rewrite(document, data), node


def configured(text, node, name="", **settings):
    return edited(text, do="configure", node=node, name=name, settings=settings)[0]


def test_a_changed_value_keeps_every_other_byte():
    assert configured(ORDERS, "main.1", where=".total > 1") == ORDERS.replace('.paid == "yes"', ".total > 1")


def test_a_renamed_key_keeps_its_place_and_comments():
    result = configured(ORDERS, "main.2", "pick", fields={"key": "._1", "zip": "$zip"})
    assert result == ORDERS.replace("id: ._1", "key: ._1")


def test_a_new_row_takes_the_indentation_of_its_neighbours():
    result = configured(ORDERS, "main.2", "pick", fields={"id": "._1", "zip": "$zip", "c": '"US"'})
    assert result == ORDERS.replace("# as text\n", "# as text\n        c: '\"US\"'\n")


def test_a_moved_step_takes_its_comments_along():
    text, node = edited(ORDERS, do="move", node="main.1", after="main.2")
    step = '# only paid ones\n-   filter: .paid == "yes"  # not "y"\n'
    assert (text, node) == (ORDERS.replace(step + "\n", "").replace("to:\n", step + "to:\n"), "main.2")


def test_a_step_takes_its_comments_to_another_flow():
    text, node = edited(FLOWS, do="move", node="people.1", after="orders.1")
    step = "      # no tests\n      - filter: .real\n"
    assert text == FLOWS.replace("    steps:\n" + step, "").replace("      - union", step + "      - union")
    assert node == "orders.2"


def test_a_second_source_moves_the_first_flow_under_its_name():
    text, node = edited(ORDERS, do="add_source", settings={"path": "data/people.avro"})
    start, end = ORDERS.index("from:"), ORDERS.index("# the end")
    indented = "".join("    " * bool(line.strip()) + line for line in ORDERS[start:end].splitlines(True))
    people = "  people:\n    from: data/people.avro\n"
    assert text == f"{ORDERS[: start - 1]}flows:\n  orders:\n{indented}{people}# the end\n"
    assert node == "people.from"


@pytest.mark.parametrize(
    "edit",
    [
        {"do": "add_destination", "after": "main.2", "path": "copy.avro"},
        {"do": "route", "node": "main.1"},
        {"do": "rename_flow", "flow": "main", "name": "paid"},
        {"do": "configure", "node": "main.2", "settings": {"fields": ["._1"]}},
        {"do": "configure", "node": "main.from", "settings": {"path": "orders.csv", "encoding": "cp1252"}},
        {"do": "describe", "settings": {"name": None, "rejects": "bad.jsonl"}},
    ],
    ids=lambda edit: edit["do"],
)
def test_no_comment_is_lost_when_a_value_changes_its_shape(edit):
    text, _ = edited(ORDERS, **edit)
    comments = [line[line.index("#") :] for line in ORDERS.splitlines() if "#" in line]
    assert [found for found in comments if found not in text] in ([], ["# shown in the list"])
    assert "parameters: {zip: 01, big: 1e3}" in text


def test_renaming_a_flow_renames_what_reads_it():
    text, _ = edited(FLOWS, do="rename_flow", flow="people", name="buyers")
    assert text == FLOWS.replace("people", "buyers").replace("buyers.csv", "people.csv")
    with pytest.raises(PipelineError, match="already a flow 'orders'"):
        edited(FLOWS, do="rename_flow", flow="people", name="orders")


def test_removing_a_source_removes_its_flow_and_the_links_to_it():
    text, _ = edited(FLOWS, do="remove", node="people.from")
    steps = [{"join": {"match": {".person": ".id"}}}, {"union": {}}]
    assert parse_document(text, "").data == {"flows": {"orders": {"from": "orders.csv", "steps": steps}}}


def test_a_new_step_is_written_in_its_shortest_form():
    text, node = edited("from: a.csv\nto: b.csv", do="add_step", after="main.from", kind="drop")
    assert configured(text, node, paths=[".a"]) == "from: a.csv\nsteps:\n  - drop: .a\nto: b.csv\n"
    assert "  - name: tidy\n    drop:\n      - .a\n      - .b\n" in configured(
        text, node, "tidy", paths=[".a", ".b"]
    )
    assert edited(text, do="remove", node=node) == ("from: a.csv\nto: b.csv\n", "main.from")


def test_a_value_that_an_alias_shares_is_not_changed_behind_the_users_back():
    text = "from: &file a.csv\nto: *file\n"
    with pytest.raises(PipelineError, match="anchor"):
        rewrite(parse_document(text, ""), {"from": "b.csv", "to": "a.csv"})
    assert (
        rewrite(parse_document(text, ""), {"from": "a.csv", "to": "c.csv"})
        == "from: &file a.csv\nto: c.csv\n"
    )


TEXTS = [
    "a",
    "01",
    "",
    "~",
    " x ",
    '"US"',
    "it's",
    "!(.a)",
    "a: b",
    "a #b",
    "[0]",
    "*x",
    "- y",
    "é😀",
    "2",
    "\t",
    "\x85",
]
TEXTS += ["one\ntwo", "one\n  two\n", "\nlead", "${out}/a", ".a[0]", "{", "|", "null", "a\u2028b", "? x"]


def random_value(rng, depth=0):
    shape = rng.choice(["text", "text", "none", "list", "mapping"]) if depth < 3 else "text"
    members = [random_value(rng, depth + 1) for _ in range(rng.randrange(4) * (shape in ("list", "mapping")))]
    if shape == "mapping":
        return dict(zip(rng.sample(TEXTS, len(members)), members, strict=True))
    return {"text": rng.choice(TEXTS), "none": None, "list": members}[shape]


def mutated(value, rng):
    if not value or isinstance(value, str) or rng.random() < 0.1:
        return random_value(rng, 1)
    items = list(value.items()) if isinstance(value, dict) else [(rng.choice(TEXTS), item) for item in value]
    index = rng.randrange(len(items))
    key, item = items.pop(index)
    replacements = [
        [],
        [(key, item)],
        [(key, mutated(item, rng))],
        [(key, item), (rng.choice(TEXTS), random_value(rng, 1))],
    ]
    place = rng.choice([index, 0])
    items[place:place] = rng.choice(replacements)
    return dict(items) if isinstance(value, dict) else [item for _, item in items]


@pytest.mark.parametrize("seed", range(12))
def test_any_series_of_changes_reads_back_exactly(seed):
    rng = random.Random(seed)
    document = parse_document(rng.choice([ORDERS, FLOWS, "# empty\n", '{"from": "a.csv"}']), "")
    for _ in range(12):
        data = mutated(document.data, rng)
        data = data if isinstance(data, dict) and data else {"steps": data}
        document = parse_document(rewrite(document, data), "")
        assert to_wire(document.data) == to_wire(data)
        assert from_wire(to_wire(data)) == data
