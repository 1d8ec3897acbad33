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
