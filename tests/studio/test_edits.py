"""Edits change what they are about, and leave the rest of the text alone."""

import random
import re

import pytest

from refold.errors import PipelineError
from refold.pipeline.yaml_text import parse_document
from refold.studio.edits import applied
from refold.studio.outline import Outline
from refold.studio.wire import from_wire, to_wire
from refold.studio.yaml_pairing import editable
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
HAND_WRITTEN = """\
# Kept by hand.
name:   "w1 w2"   # in the list
flows:
  first:
    from: {path: w3.csv,   delimiter: 'w4'}  # nightly
    steps:
      - add: &shared
          same: w35   # both flows have it
      - field_selector: {  # what billing needs
          # the key
          w5: w6,   # as text
          w7: 'w8 w9',
          w10: "w11"  # last
        }
      - filter: >-  # why
          w12 > w13
          && w14 < w15
      - filter: w16 &&
          w17 && w18
      - sql: |
          w19 w20
            w21 w22
      - drop: [w23, w24,
               w25]   # wrapped
    to: &out {path: w36.csv, mode: create}
  second:
    from: w26.csv
    steps: [limit: w27, {name: last, drop: [w28,w29]}]
  third:
    from: w30.csv
    steps:
      - add:
          w31:   w32  # own
          <<: *shared
          w33: w34
    to: *out
"""
SHARING = """\
parameters: &p {a: 1}
flows:
  one: &flow
    from: &src in.csv   # src
    steps: &steps
      - &st
        filter: &e .a > 1  # keep
      - drop: &d [.a, .b]
      - add: &m
          x: *e
          y: &y .b
    to:
      - &o {path: o.csv, mode: append}
      - <<: *o
        path: p.csv  # second
  two:
    from: *src
    steps:
      - *st
      - drop: *d
      - add: {<<: *m, z: *y}
    to: *o
  three:
    from: *src
    steps: *steps
  four: *flow
"""


def edited(text, **edit):
    rewritten, node, _ = applied(parse_document(text, "p.yaml"), **edit)
    return rewritten.text, node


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
    assert configured(text, node, paths=[".a"]) == "from: a.csv\nsteps:\n  - drop: .a\nto: b.csv"
    assert "  - name: tidy\n    drop:\n      - .a\n      - .b\n" in configured(
        text, node, "tidy", paths=[".a", ".b"]
    )
    assert edited(text, do="remove", node=node) == ("from: a.csv\nto: b.csv", None)


def test_aliases_follow_their_anchor_and_the_user_is_told():
    document = parse_document("from: &file a.csv\nto: *file\n", "")
    anchor = rewrite(document, {"from": "b.csv", "to": "a.csv"})
    assert anchor.text == "from: &file b.csv\nto: *file\n"
    assert anchor.remark == "Through a YAML anchor, this also changes line 2."
    alias = rewrite(document, {"from": "a.csv", "to": "c.csv"})
    assert (alias.text, alias.remark) == ("from: &file a.csv\nto: c.csv\n", None)


@pytest.mark.parametrize(
    ("fields", "lines"),
    [({"same": "w35", "b": "c"}, "same: w35   # both flows have it\n          b: c"), ({"b": "w35"}, None)],
)
def test_rows_come_and_go_under_an_anchor(fields, lines):
    old = "same: w35   # both flows have it"
    wanted = HAND_WRITTEN.replace(old, lines or old.replace("same", "b"))
    assert configured(HAND_WRITTEN, "first.1", fields=fields) == wanted


@pytest.mark.parametrize(
    "edit",
    [
        {"do": "remove", "node": "first.1"},
        {"do": "remove", "node": "first.to"},
        {"do": "remove", "node": "first.from"},
        {"do": "move", "node": "first.1", "after": "third.1"},
        {"do": "move", "node": "third.1", "after": "first.from"},
    ],
)
def test_an_alias_takes_over_from_an_anchor_that_goes(edit):
    text, _ = edited(HAND_WRITTEN, **edit)
    values = [box.value for box in Outline(parse_document(text, "").data).boxes.values()]
    assert {"same": "w35", "w31": "w32", "w33": "w34"} in values
    assert values[-1] == {"path": "w36.csv", "mode": "create"}
    assert (text.count("&shared"), text.count("&out"), text.count("<<: ")) == (1, 1, 1)


def with_word(value, old, new):
    if isinstance(value, dict):
        return {with_word(key, old, new): with_word(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [with_word(item, old, new) for item in value]
    return re.sub(rf"\b{old}\b", new, value)


@pytest.mark.parametrize("seed", range(6))
def test_random_form_edits_leave_every_byte_outside_the_edited_word(seed):
    rng, text = random.Random(seed), HAND_WRITTEN
    for word in rng.sample(re.findall(r"w\d+", text), 19):
        new = rng.choice([".a", "é", "01", "a + b", "f(.x)", "a-b"]) + word.upper()
        data = parse_document(text, "").data
        boxes = [
            box for box in Outline(data).boxes.values() if with_word(box.settings, word, new) != box.settings
        ]
        if boxes:
            edit = {"do": "configure", "node": boxes[0].id, "name": boxes[0].name}
            settings = with_word(boxes[0].settings, word, new)
        else:
            edit, settings = {"do": "describe"}, {"name": with_word(data["name"], word, new)}
        result, _ = edited(text, **edit, settings=to_wire(settings))
        text = with_word(text, word, new)
        assert result == text


@pytest.mark.parametrize(
    ("node", "settings", "old", "new"),
    [
        ("first.2", {"fields": {"w5": "w6", "w10": "w11"}}, "          w7: 'w8 w9',\n", ""),
        (
            "first.2",
            {"fields": {"w7": "w8 w9", "w10": "w11"}},
            "          # the key\n          w5: w6,   # as text\n",
            "",
        ),
        (
            "first.2",
            {"fields": {"w5": "w6", "w7": "w8 w9", "w10": "w11", "a": "b"}},
            '"w11"  # last\n',
            '"w11",  # last\n          a: b\n',
        ),
        ("first.6", {"paths": ["w23", "w25"]}, " w24,", ""),
        ("first.6", {"paths": ["w24", "w25"]}, "w23, ", ""),
        (
            "first.4",
            {"where": "w16 && w17 && a: b"},
            "w16 &&\n          w17 && w18",
            "'w16 &&\n          w17 && a: b'",
        ),
        (
            "first.4",
            {"where": "w16 && w17 && w18", "otherwise": "x"},
            " w16 &&\n          w17 && w18",
            "\n          where: w16 &&\n            w17 && w18\n          otherwise: x",
        ),
        ("second.1", {"rows": "w27", "skip": "1"}, "limit: w27", "limit: {rows: w27, skip: 1}"),
        (
            "third.1",
            {"fields": {"same": "x", "w31": "w32", "w33": "w34"}},
            "w34\n",
            "w34\n          same: x\n",
        ),
        ("third.1", {"fields": {"w31": "w32", "w33": "w34"}}, "          <<: *shared\n", ""),
        (
            "third.to",
            {"path": "b.csv", "mode": "create"},
            "to: *out",
            "to:\n      <<: *out\n      path: b.csv",
        ),
    ],
)
def test_rows_come_and_go_and_the_layout_around_them_stays(node, settings, old, new):
    assert configured(HAND_WRITTEN, node, **settings) == HAND_WRITTEN.replace(old, new)


@pytest.mark.parametrize("text", [HAND_WRITTEN, ORDERS], ids=["brackets", "lines"])
def test_moving_a_step_or_adding_a_destination_keeps_comments_anchors_and_aliases(text):
    outline = Outline(parse_document(text, "").data)
    movable = [box.id for box in outline.boxes.values() if box.role == "step" and box.kind != "add"]
    edits = [{"do": "add_destination", "after": end, "path": "z.csv"} for end in outline.ends.values()]
    edits += [{"do": "move", "node": node, "after": end} for node in movable for end in outline.ends.values()]
    marks = re.compile(r"#.*|[&*]\w+")
    for edit in edits:
        assert sorted(marks.findall(edited(text, **edit)[0])) == sorted(marks.findall(text)), edit


def test_a_step_is_known_apart_from_an_equal_one_and_from_its_position():
    text = "from: a.csv\nsteps:\n  - limit: 1  # one\n  - limit: 1  # two\n"
    result, _, former_ids = applied(parse_document(text, ""), do="remove", node="main.1")
    assert result.text == text.replace("  - limit: 1  # one\n", "")
    assert former_ids == {"main.from": "main.from", "main.1": "main.2"}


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


@pytest.mark.parametrize("seed", range(24))
def test_any_series_of_changes_reads_back_exactly(seed):
    rng = random.Random(seed)
    document = parse_document(
        rng.choice([ORDERS, FLOWS, HAND_WRITTEN.replace("*", ""), "# empty\n", '{"from": "a.csv"}']), ""
    )
    for _ in range(12):
        data = mutated(document.data, rng)
        data = data if isinstance(data, dict) and data else {"steps": data}
        document = parse_document(rewrite(document, data).text, "")
        assert to_wire(document.data) == to_wire(data)
        assert from_wire(to_wire(data)) == data


@pytest.mark.parametrize("seed", range(8))
def test_a_file_full_of_aliases_takes_any_form_edit(seed):
    """The edited value reads back, no comment is lost, and there is a remark just if others followed."""
    rng, text = random.Random(seed), SHARING
    for _ in range(4):
        before = Outline(parse_document(text, "").data).boxes
        box = rng.choice([box for box in before.values() if box.role != "step"])
        settings = {**editable(box.settings), rng.choice(["path", "mode", "new"]): rng.choice(TEXTS)}
        rewritten, _, _ = applied(parse_document(text, ""), "configure", node=box.id, settings=settings)
        text = rewritten.text
        after = Outline(parse_document(text, "").data).boxes
        assert after[box.id].settings == settings
        others = [other for other in after.values() if other.written != before[other.id].written]
        assert bool(rewritten.remark) == any(other.id != box.id for other in others)
        assert re.findall("# .*", text) == re.findall("# .*", SHARING)
