"""Paths into what the schema does not show: fields that are always null, or that a sample lacked."""

import json

import pytest

from refold.formats.json.inference import SAMPLE_BYTES
from support.pipelines import json_lines, pipeline_of, run_steps

EARLY = {"keep": False, "o": {"a": 1}, "p": {"k": 1}, "n": None, "pad": "p" * (SAMPLE_BYTES // 8)}
LATE = {"keep": True, "o": {"a": 1, "b": 2}, "p": {"k": 1}, "q": {"k": 3}, "n": {"z": [4]}}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("{field_selector: [.o.*]}", [{"o": {"a": 1, "b": 2}}]),
        ("{field_selector: [..k]}", [{"p": {"k": 1}, "q": {"k": 3}}]),
        ("{field_selector: [.keep, .n.z]}", [{"keep": True, "n": {"z": [4]}}]),
        ("{unpivot: .o.*}, {field_selector: [.value]}", [{"value": 1}, {"value": 2}]),
        ("{explode: .n.z}, {field_selector: [.n]}", [{"n": {"z": 4}}]),
        ("{add: {.n.y: 5}}, {field_selector: [.n.y]}", [{"n": {"y": 5}}]),
    ],
)
def test_a_field_that_the_sample_lacked_is_found(steps, expected, tmp_path):
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, [*[EARLY] * 24, LATE])))
    pipeline_of(f"from: in.jsonl\nsteps: [{{filter: .keep}}, {steps}]\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == expected


@pytest.mark.parametrize(
    "step",
    ["explode: .n.a", "flatten: .n.a", "rename: {.n.a: b}", "add: {.n.a: 1}", "add: {'.none[*].a': .b + 1}"],
)
def test_a_step_below_an_always_null_field_changes_nothing(step):
    records = [{"id": 1, "n": None, "none": []}]
    assert run_steps(records, f"- {step}") == records


def test_selecting_below_an_always_null_field_keeps_only_that_field():
    records = [{"secret": 1, "n": None, "none": []}]
    assert run_steps(records, "- field_selector: [.n.a, .none.a]") == [{"n": None, "none": []}]
