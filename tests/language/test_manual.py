"""The examples in docs/avpath.md give what they say."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

import avpath
from avpath.values import from_records, to_python

MANUAL = (Path(__file__).parents[2] / "docs" / "avpath.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\| `(.+)` \| `(.+)` \|$", MANUAL.split("\n## ")[0], re.MULTILINE)


def block(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.mark.parametrize(("text", "result"), EXAMPLES)
def test_opening_example(text, result):
    record = json.loads(block("json"))
    inferred = pa.RecordBatch.from_pylist([record]).schema
    schema = inferred.set(
        inferred.names.index("labels"), pa.field("labels", pa.map_(pa.string(), pa.string()))
    )
    expression = avpath.compile_expression(text.replace(r"\|", "|"), schema)
    assert to_python(expression.evaluate(from_records([record], schema)), expression.field) == [
        json.loads(result)
    ]


def test_python_example():
    exec(block("python"), {})
