"""`each:`, and `map` and its kin on data whose text holds numbers and whose shapes vary."""

import json

import pytest

from refold.errors import PipelineError
from support.pipelines import json_lines, pipeline_of, refold, run_steps

ORDERS = [
    {"id": 1, "boxes": [{"by": "a", "lines": [{"qty": 2}, {"qty": 3}]}, {"by": "b", "lines": None}]},
    {"id": 2, "boxes": []},
]


def test_the_scenario(example):
    folder = example("inside_arrays")
    result = refold("run", folder / "pipeline.yaml")
    assert result.returncode == 0, result.stderr
    assert json_lines(folder / "out/orders.jsonl") == json_lines(folder / "expected/orders.jsonl")


def test_each_nests_and_sees_the_items_further_out():
    steps = """
    - field_selector:
        boxes:
          each: .boxes
          as: box
          fields:
            at.n: position()
            at.order: ^.id
            lines:
              each: .lines
              value: concat($box.by, position($box), position(), .qty)
    """
    first, second = run_steps(ORDERS, steps)
    assert first["boxes"] == [
        {"at": {"n": 0, "order": 1}, "lines": ["a002", "a013"]},
        {"at": {"n": 1, "order": 1}, "lines": None},
    ]
    assert second["boxes"] == []


def test_in_add_and_update_it_starts_from_their_own_item():
    steps = """
    - add:
        .boxes[*].doubled: {each: .lines, value: .qty * 2}
    - update:
        .boxes[*].lines: {each: ., fields: {n: .qty + ^.id}}
    """
    assert run_steps(ORDERS, steps)[0]["boxes"] == [
        {"by": "a", "lines": [{"n": 3}, {"n": 4}], "doubled": [4, 6]},
        {"by": "b", "lines": None, "doubled": None},
    ]


@pytest.mark.parametrize("step", ["field_selector", "add", "update"])
def test_every_mistake_is_placed_at_its_own_line(step):
    text = f"""\
from: {{inline: [{{id: 1, boxes: [{{by: a, lines: [{{qty: 2}}]}}]}}]}}
steps:
  - {step}:
      {".id" if step == "update" else "new"}:
        each: ^.boxes
        as: box
        fields:
          one:
            each: .lines
            value: .qty * $bx.by
          two: upper(.bi)
          three: {{each: .by, value: .}}
to: out.jsonl
"""
    with pytest.raises(PipelineError) as raised:
        pipeline_of(text).run()
    found = [(each.place.line, each.place.column, each.hint) for each in raised.value.mistakes]
    assert found == [
        (10, 27, "did you mean $box?"),
        (11, 22, "did you mean .by?"),
        (12, 25, ".boxes[*].by{true} takes a lone item as an array of one"),
    ]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("{each: .boxes}", "either `fields`"),
        ("{each: .boxes, value: ., fields: {a: .}}", "either `fields`"),
        ("{fields: {a: .}}", "`each` is missing"),
        ("{each: .boxes, feilds: {a: .}}", "did you mean fields"),
        ("{each: .boxes, value: {each: .lines, valeu: .}}", "did you mean value"),
        ("{each: .boxes, as: a b, value: .}", "no name for an item"),
        ("{each: .boxes, fields: {a: .by, a.b: .by}}", "both a field and the record"),
        ("{each: .boxes, value: .by +}", "a value is missing"),
        ("{city: .id}", "A dotted name"),
    ],
)
def test_mistakes_of_layout(value, message):
    with pytest.raises(PipelineError, match=message):
        run_steps(ORDERS, f"- field_selector: {{new: {value}}}")


def run_file(folder, records, expression, rest=""):
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    steps = json.dumps([{"field_selector": {"v": expression}}])
    pipeline_of(f"from: in.jsonl\nsteps: {steps}\nto: out.jsonl\n{rest}", folder).run()
    return [record["v"] for record in json_lines(folder / "out.jsonl")]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sort_by(.lines, .price).price", ["$9", "$10", "$1,200.50", "N/A"]),
        ("sort_by(.lines, .day).day", ["12/31/2023", "01/15/2024", "01/15/2024", "02/01/2024"]),
        ("max_by(.lines, .price).price", "$1,200.50"),
        ("map(.lines, $line -> $line.price * 2)", [20, None, 2401, 18]),
        ("sort_by(map(.lines, .price), .)", ["$9", "$10", "$1,200.50", "N/A"]),
        ("map(group_by(.lines, .day), sum(.items.price))", [19, 0, 1200.5]),
        ("any(.lines, .price > 1000)", True),
    ],
)
def test_text_counts_as_what_it_holds(expression, expected, tmp_path):
    pairs = [("$10", "01/15/2024"), ("N/A", "12/31/2023"), ("$1,200.50", "02/01/2024"), ("$9", "01/15/2024")]
    records = [{"lines": [{"price": price, "day": day} for price, day in pairs]}]
    assert run_file(tmp_path, records, expression) == [expected]


@pytest.mark.parametrize("items", [".lines", ".lines[*]", ".lines{true}"])
def test_a_lone_item_is_an_array_of_one(items, tmp_path):
    records = [{"lines": [{"qty": 3}, {"qty": 1}]}, {"lines": {"qty": 2, "note": "x"}}, {"lines": []}]
    assert run_file(tmp_path, records, f"map(sort_by({items}, .qty), .qty * 2)") == [[2, 6], [4], []]


def test_a_bad_value_rejects_its_own_record(tmp_path):
    records = [{"a": [{"b": [1, 2]}, {"b": [3]}]}, {"a": []}, {"a": [{"b": [1, 2**62]}]}, {"a": [{"b": [5]}]}]
    expression = "map(sort_by(.a, -count(.b)), map(.b, . * 4))"
    assert run_file(tmp_path, records, expression, "rejects: bad.jsonl") == [[[4, 8], [12]], [], [[20]]]
    assert [reject["number"] for reject in json_lines(tmp_path / "bad.jsonl")] == [3]
