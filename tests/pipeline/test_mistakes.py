"""Each wrong pipeline in mistakes.txt is stored with its whole message, so that wording is reviewed."""

import os
from pathlib import Path

import pytest

import refold
from support.files import EXAMPLES

STORED = Path(__file__).with_name("mistakes.txt")
CASES = [case.split("\n--\n") for case in STORED.read_text(encoding="utf-8").split("==== ")[1:]]


@pytest.mark.parametrize(("text", "message"), CASES, ids=[case[0].partition("\n")[0] for case in CASES])
def test_a_wrong_pipeline_is_refused_before_anything_is_written(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.avro").write_bytes((EXAMPLES / "customers/customers.avro").read_bytes())
    Path("p.yaml").write_text(text.partition("\n")[2] + "\n", encoding="utf-8")
    with pytest.raises(refold.PipelineError) as raised:
        refold.load("p.yaml").run()
    assert str(raised.value).replace(f"{tmp_path}/", "") == message.rstrip("\n")
    assert sorted(os.listdir()) == ["in.avro", "p.yaml"]


def first_mistake(folder, text):
    (folder / "p.yaml").write_text(text + "\nto: out.jsonl")
    with pytest.raises(refold.PipelineError) as raised:
        refold.load(folder / "p.yaml").check()
    return raised.value.mistakes[0]


@pytest.mark.parametrize(
    ("step", "meant", "is_missing"),
    [
        ("filtre: .name", "filter", False),
        ("add: {a: .nmae}", ".name", False),
        ("add: {a: uper(.name)}", "upper", False),
        ("add: {a: .nothing_alike}", None, False),
        ("explode: {}", None, True),
    ],
)
def test_a_mistake_tells_an_editor_what_to_offer(tmp_path, step, meant, is_missing):
    found = first_mistake(tmp_path, f"from: {{inline: [{{name: a}}]}}\nsteps:\n  - {step}")
    assert (found.meant, found.is_missing) == (meant, is_missing)


def test_a_parameter_of_a_path_is_explained_where_it_is_no_longer_known(tmp_path):
    (tmp_path / "in-1.jsonl").write_text('{"a": 1}\n')
    text = "parameters: {n: {regex: '[0-9]'}}\nfrom: in-${n}.jsonl\nsteps: [sort: .a, add: {n: $n}]"
    assert "`add` it as a field right after that source" in first_mistake(tmp_path, text).hint


@pytest.mark.parametrize("to", ["path: out.jsonl", "path: out.sqlite, table: t"])
def test_an_empty_mode_is_no_mode(tmp_path, to):
    (tmp_path / "in.jsonl").write_text('{"a": 1}\n')
    (tmp_path / "p.yaml").write_text(f"from: {{path: in.jsonl, incremental: true}}\nto: {{{to}, mode: ~}}")
    with pytest.raises(refold.PipelineError, match="would replace the earlier ones"):
        refold.load(tmp_path / "p.yaml").check()
    (tmp_path / "p.yaml").write_text(f"from: in.jsonl\nto: {{{to}, mode: ~}}")
    assert refold.load(tmp_path / "p.yaml").run().written == 1
