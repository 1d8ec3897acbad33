"""`.name?` in every step, where the field is missing, there, or first seen after the sample."""

import json

import pytest

from refold.errors import PipelineError
from refold.formats.json.inference import SAMPLE_BYTES
from support.pipelines import json_lines, pipeline_of, run_steps, run_steps_to_table

WITHOUT = [{"id": 1, "o": {"a": 1}, "lines": [{"qty": 2}]}]


@pytest.mark.parametrize(
    "step",
    [
        "drop: .coupon?",
        "drop: [.coupon?.code, .o.b?, '.lines[*].note?', ..secret?]",
        "update: {.coupon?.code: upper(.), .o.b?: . + 1, '.coupon?[*]': mask(.), ..card?: mask(.)}",
        "rename: {.coupon?: offer, .lines.note?: text}",
        "explode: .coupon?",
        "explode: .o.list?.more",
        "flatten: .coupon?",
        "add: {.coupon?.used: true}",
        "filter: .coupon?.code == null && !any(.gifts?, .price > 1)",
        "sort: .coupon?.code",
        "distinct: .coupon?",
    ],
)
def test_a_missing_field_changes_nothing(step):
    assert run_steps(WITHOUT, f"- {step}") == WITHOUT


def test_a_missing_field_is_null():
    steps = """
    - field_selector:
        code: .coupon?.code
        notes: .lines.note?
        total: coalesce(.o.b?, 0) + 1
        gifts: map(.gifts?, .price * 2)
        key: .o("b")?
    """
    assert run_steps(WITHOUT, steps) == [
        {"code": None, "notes": [None], "total": 1, "gifts": None, "key": None}
    ]


def test_a_list_of_paths_gives_it_as_null():
    steps = "- field_selector: [.id, .o.b?, .coupon?.code, {.lines.note?: text}]"
    assert run_steps(WITHOUT, steps) == [
        {"id": 1, "o": {"b": None}, "lines": [{"text": None}], "coupon": None}
    ]


def test_it_never_stands_for_the_field_that_would_hold_it():
    records = [{"to": {"card": 1}}, {"to": [{"card": 2}]}]
    assert run_steps(records, "- field_selector: [.to.city?]") == [
        {"to": {"city": None}},
        {"to": [{"city": None}]},
    ]
    with pytest.raises(PipelineError, match="lies inside"):
        run_steps(records, "- explode: .to.tags?")
    with pytest.raises(PipelineError, match="inside a union"):
        run_steps([records[0], {"to": 5}], "- field_selector: [.to.city?]")


def test_a_missing_key_is_one_group():
    steps = "- aggregate: {by: .coupon?.code, fields: {n: 'sum(map(.lines, .qty * 2))'}}"
    assert run_steps(WITHOUT, steps) == [{"code": None, "n": 4}]


def test_exploding_a_missing_field_is_as_for_a_null_one():
    assert run_steps([{"id": 1}], "- explode: {path: .tags?, position: n}") == [{"id": 1, "n": None}]
    assert run_steps([{"id": 1}], "- explode: {path: .tags?, drop_empty: true}") == []


def test_a_field_that_is_there_is_checked_as_usual():
    with pytest.raises(PipelineError, match=r"did you mean \.a"):
        run_steps(WITHOUT, "- filter: .o?.aa > 1")
    with pytest.raises(PipelineError, match=r"write \.voucher\? if it may be missing"):
        run_steps(WITHOUT, "- filter: .voucher > 1")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("{field_selector: {c: '.coupon?.code'}}", [{"c": "X"}]),
        ("{field_selector: {n: 'map(.lines, .note?)'}}", [{"n": ["hi"]}]),
        ("{field_selector: {n: 'sort_by(.lines, .qty).note?'}}", [{"n": ["hi"]}]),
        ("{field_selector: {n: 'group_by(.lines, .qty).items.note?'}}", [{"n": ["hi"]}]),
        ("{field_selector: ['.coupon?']}", [{"coupon": {"code": "X"}}]),
        ("{field_selector: ['.lines.note?']}", [{"lines": [{"note": "hi"}]}]),
        ("{update: {'.coupon?.code': lower(.)}}, {field_selector: {c: '.coupon?.code'}}", [{"c": "x"}]),
        ("{rename: {'.coupon?': offer}}, {field_selector: {c: '.offer?.code'}}", [{"c": "X"}]),
        ("{flatten: '.coupon?'}, {field_selector: {c: '.coupon_code?'}}", [{"c": "X"}]),
        ("{explode: '.tags?'}, {field_selector: [.keep]}", [{"keep": True}] * 2),
        ("{drop: ['.coupon?', '.tags?', .pad, .lines]}", [{"keep": True}]),
    ],
)
def test_a_field_that_first_appears_after_the_sample_is_found(steps, expected, tmp_path):
    early = {"keep": False, "lines": [{"qty": 1}], "pad": "p" * (SAMPLE_BYTES // 8)}
    late = {"keep": True, "lines": [{"qty": 1, "note": "hi"}], "coupon": {"code": "X"}, "tags": [1, 2]}
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, [*[early] * 24, late])))
    pipeline_of(f"from: in.jsonl\nsteps: [{{filter: .keep}}, {steps}]\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == expected


def test_a_function_of_a_missing_field_fits_whatever_it_holds_on_other_days(tmp_path):
    text = """
    from: in.jsonl
    steps:
    - field_selector: {tags: 'upper(.tags?)', n: 'count(upper(.tags?))', cast: 'string(.code?)'}
    to: {path: out, format: parquet, mode: append}
    """
    for day in ({"id": 1}, {"tags": ["a"]}, {"id": 2}):
        (tmp_path / "in.jsonl").write_text(json.dumps(day))
        pipeline_of(text, tmp_path).run()
    pipeline_of("from: out\nto: all.jsonl", tmp_path).run()
    found = json_lines(tmp_path / "all.jsonl")
    assert sorted((each["tags"] or [], each["n"] or 0) for each in found) == [([], 0), ([], 0), (["A"], 1)]
    assert run_steps_to_table(WITHOUT, "- field_selector: {c: 'long(.c?)'}").schema.types == ["int64"]
