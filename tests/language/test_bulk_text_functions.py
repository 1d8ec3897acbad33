"""The shortcuts that long columns take give what the plain ways give."""

import json
from contextlib import suppress
from itertools import product
from random import Random

import pyarrow as pa
import pytest

import avpath
from avpath.arrow.type_names import parse_type
from avpath.functions import json_text, regex_shortcuts
from avpath.kernels import BreakEven
from refold.formats.json.fast import texts as fast_texts

PATTERN_PARTS = [
    *"aabbcé ^$.|()?*+{}]-#",
    *["(?:", "(?i)", "(?P<n>", "[ab]", "[^a]", "[]a]", "[(]", "[[:alpha:]|]", "{0}", "{2}", "{0,1}", "+?"],
    *[r"\.", r"\(", r"\|", "\\\\", r"\d", r"\b", r"\x61", r"\141", r"\pL", r"\Qa*\E", r"\ "],
]
JSON_VALUES = [
    *[
        "null",
        "true",
        "0",
        "-0",
        "7",
        "1.0",
        "1e2",
        "2.5",
        "2147483648",
        "9007199254740993",
        "1e999",
        "01",
        "NaN",
    ],
    *[
        '""',
        '"7"',
        '"é\\n\\u00e9"',
        '"\\ud800"',
        '"\\u0000"',
        '"a\nb"',
        "",
        " 7 ",
        "\n7",
        "7 8",
        "\0",
        "\ufeff7",
    ],
    *["[]", "{}", '7,"v":8', '7,"w":8', '7}\n{"v":8', "7}", "[7", '"a'],
]
JSON_FRAMES = ["%s", "[%s]", "[null, %s]", '{"a": %s}', '{"a": [%s]}', '{"a": 1, "a": %s}', '{"b": %s}']


CLASSES = [
    "[ab]",
    "[^a]",
    "[]a]",
    "[^ -7]",
    "[[:alpha:]|]",
    r"\d",
    r"\D",
    r"\s",
    r"\W",
    r"[\\{]",
    "[é]",
    "[a]b]",
]
CALLS = [
    "regex_match(.text, $p)",
    "regex_extract(.text, $p)",
    *(f'regex_replace(.text, $p, "{new}")' for new in ("", "#", "é-", "<$0>")),
]


def check_patterns(seed, count, monkeypatch):
    random = Random(seed)
    rows = [None, *("".join(random.choices("abcéAB .(|\\{}7*", k=random.randint(0, 6))) for _ in range(2500))]
    columns = [rows[::-1], rows[:9] * 300, [row and f"{row[:1]}a{row}b" for row in rows]]
    batches = [pa.record_batch({"text": texts})[3:] for texts in columns]
    drawn = ["".join(random.choices(PATTERN_PARTS, k=random.randint(1, 6))) for _ in range(count)]
    plain = ["a(.)b", "a+(b?)", r"a\b(.)", "(a)|b", "é(.)", *CLASSES, *(each + "+" for each in CLASSES)]
    cases = [
        *product(plain, CALLS, batches),
        *((p, random.choice(CALLS), random.choice(batches)) for p in drawn),
    ]
    for pattern, text, batch in cases:
        with suppress(avpath.PathError):
            expression = avpath.compile_expression(text, batch.schema, {"p": pattern})
            found = expression.evaluate(batch)
            found.validate(full=True)
            with monkeypatch.context() as patched:
                patched.setattr(regex_shortcuts, "_FEWEST_ROWS", len(batch) + 1)
                assert found.equals(expression.evaluate(batch)), (text, pattern)


def test_a_pattern_gives_what_re2_alone_does(monkeypatch):
    searched, lookup = [], regex_shortcuts._rows_that_may_hold
    monkeypatch.setattr(
        regex_shortcuts, "_rows_that_may_hold", lambda *given: searched.append(lookup(*given)) or searched[-1]
    )
    check_patterns(1, 900, monkeypatch)
    assert sum(rows is not None for rows in searched) > 50
    assert regex_shortcuts._byte_ranges(r"[^\d]+") == [[0, 47], [58, 255]]


@pytest.mark.parametrize("scalar", ["string", "boolean", "int", "long", "double"])
@pytest.mark.parametrize("shape", ["%s", "array<%s>", "record<a: %s>", "record<a: array<%s>>"])
def test_the_kernel_parses_json_as_the_library_does(shape, scalar, monkeypatch):
    field, taken = parse_type(shape % scalar), []
    read = fast_texts.read_objects
    monkeypatch.setattr(fast_texts, "read_objects", lambda *given: taken.append(read(*given)) or taken[-1])
    monkeypatch.setattr(json_text, "_parse_with_arrow", lambda *_: None)
    for document in (frame % value for frame in JSON_FRAMES for value in JSON_VALUES):
        results = []
        for elements in (-1, float("inf")):
            monkeypatch.setattr(json_text, "_break_even", BreakEven(elements))
            values, reasons = json_text._parse(pa.array(["null", None, document])[1:], field)
            results.append((values.type, json.dumps(values.to_pylist()), reasons))
        assert results[0] == results[1], document
    assert sum(records is not None for records in taken) >= 2
