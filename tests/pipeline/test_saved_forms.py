"""Pipeline files as editors save them."""

import pytest

import refold
from support.pipelines import json_lines

TEXT = """\
from:
  inline:
    - {_1: 01, n: 1.50, on: no, gone: null, text: "null", é: true}
steps:
  - field_selector:
      a: ._1
      b: .n
      c: .on
      d: .gone
      e: .text
      f: ."é"
      g: 1e3
      h: null
to: out.jsonl
"""


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "  \n\n").encode(),
        f"# a title\n---\n{TEXT}...\n".encode(),
        TEXT.rstrip().encode(),
    ],
    ids=["plain", "bom", "crlf", "blank lines", "markers", "no last line feed"],
)
def test_no_value_is_changed(saved, tmp_path):
    (tmp_path / "p.yaml").write_bytes(saved)
    refold.load(tmp_path / "p.yaml").run()
    (record,) = json_lines(tmp_path / "out.jsonl")
    assert list(record.values()) == ["01", 1.5, "no", None, "null", True, 1000, None]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding, tmp_path):
    (tmp_path / "p.yaml").write_bytes(TEXT.encode(encoding))
    with pytest.raises(refold.PipelineError, match="not UTF-8"):
        refold.load(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
        "a: " + "[" * 5000 + "]" * 5000,
        "#" * (2 << 20),
    ],
    ids=["aliases", "nesting", "size"],
)
def test_a_file_past_a_limit_is_refused(text, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(refold.PipelineError, match="limit"):
        refold.load(tmp_path / "p.yaml")
