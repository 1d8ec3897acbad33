"""Each wrong expression is stored in errors.txt with its whole message, so that wording is reviewed."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import avpath

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "name": pa.string(),
        "vip": pa.bool_(),
        "born": pa.date32(),
        "address": pa.struct({"city": pa.string()}),
        "devices": pa.list_(pa.struct({"name": pa.string(), "ports": pa.list_(pa.int32())})),
    }
)
STORED = Path(__file__).with_name("errors.txt").read_text(encoding="utf-8").strip().split("\n\n")


def error_text(expression):
    with pytest.raises(avpath.PathError) as raised:
        avpath.compile_expression(expression, SCHEMA, {"n": "1"})
    return f"{raised.typename}: {raised.value}"


@pytest.mark.parametrize("stored", STORED, ids=range(len(STORED)))
def test_message(stored):
    assert error_text(stored.splitlines()[1].strip()) == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the path is empty"),
        ('"\ud800"', "not a Unicode character"),
        (".id" + " " * 20_000, "the limit is 20,000"),
        ("!" * 5000 + ".id", "nested more than 100"),
        (".id" + "{." * 2000 + "}" * 2000, "nested more than 100"),
        (".devices" + "[0:]" * 3000, "nested more than 100"),
        ("$.a" + "[?(@" * 2000 + ")]" * 2000, "nested more than 100"),
        ("$.a[" + "9" * 5000 + "]", "at most 76 digits"),
        ("1e" + "9" * 30, "at most 76 digits"),
        ("." + "(.|.)" * 60, "branches out more than 200,000"),
    ],
    ids=range(10),
)
def test_limits(text, message):
    assert message in error_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 3000 + ".id" + ")" * 3000,
        " || ".join(f".id == {number}" for number in range(1000)),
        ".id" + " + 1" * 95,
        "coalesce(" * 95 + ".id" + ")" * 95,
        ".id" + "{. > 0}" * 1000,
        ".devices" + "{.name}[0]" * 90,
        "^" + "{^.devices.ports" * 45 + "}" * 45,
    ],
    ids=range(7),
)
def test_long_expressions_below_the_limits_run(text):
    record = {"id": 1, "devices": [{"name": "x", "ports": [1, 2]}]}
    batch = pa.RecordBatch.from_pylist([record], SCHEMA)
    assert avpath.compile_expression(text, SCHEMA).test(batch).to_pylist() == [True]


def test_only_a_whole_path_gets_an_implied_dot():
    assert avpath.compile("address.city", SCHEMA).needs == {("address", "city")}
    assert avpath.compile('address("city")', SCHEMA).needs == {("address", "city")}
    assert avpath.compile_expression("id + 1", SCHEMA, implied_dot=True).needs == {("id",)}
    for refused in (
        lambda: avpath.compile("id", SCHEMA, implied_dot=False),
        lambda: avpath.compile("devices{name}", SCHEMA),
        lambda: avpath.compile(".id + 1", SCHEMA),
    ):
        with pytest.raises(avpath.PathSyntaxError):
            refused()


def run_python(code, **environment):
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)


def test_the_errors_load_neither_pyarrow_nor_lark():
    run_python("import sys, avpath.errors; assert not {'pyarrow', 'lark'} & set(sys.modules)")


@pytest.mark.parametrize(("mode", "is_used"), [(0o700, True), (0o777, False)])
def test_the_parser_is_cached_only_in_a_private_folder(tmp_path, mode, is_used):
    folder = tmp_path / "avpath"
    folder.mkdir()
    folder.chmod(mode)
    run_python("import avpath; avpath.check_syntax('.a')", XDG_CACHE_HOME=str(tmp_path))
    assert any(folder.iterdir()) == is_used
