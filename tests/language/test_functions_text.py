"""Text, regular expressions, hashing and masking, against Python's own."""

import hashlib
import hmac
import random
import re

import pyarrow as pa
import pytest

from avpath.errors import PathError
from avpath.functions.declaration import ArgumentError
from support.function_calls import apply, bind, refused, run

ASCII = "aB z-'\t\n\x1f0"
UNICODE = ASCII + "éÉßǆﬁİıΣσȺⱥ\u00a0\u3000日😀"


def texts(alphabet):
    generator = random.Random(1)
    return [None, "", *("".join(generator.choices(alphabet, k=generator.randrange(9))) for _ in range(600))]


CASES = [
    (("upper",), str.upper),
    (("lower",), str.lower),
    (("title",), lambda text: "".join(word.capitalize() for word in re.split(r"(\s)", text))),
    (("trim",), str.strip),
    (("trim_left", "aé"), lambda text: text.lstrip("aé")),
    (("trim_right",), str.rstrip),
    (("clean",), lambda text: " ".join(text.split()) or None),
    (("clean", True, False, False), lambda text: re.sub(r"\s+", " ", text)),
    (("clean", False), lambda text: text.strip() or None),
    (("split",), str.split),
    (("split", "-"), lambda text: text.split("-")),
    (("length",), len),
    (("replace", "a", "éé"), lambda text: text.replace("a", "éé")),
    (("replace", "", "x"), str),
    (("substring", 2), lambda text: text[2:]),
    (("substring", 1, 3), lambda text: text[1:4]),
    (("substring", -3, 2), lambda text: text[-3:][:2]),
    (("substring", 1, 0), lambda _: ""),
    (("substring", 2**62, 2**62), lambda _: ""),
    (("pad_left", 5, "é"), lambda text: text.rjust(5, "é")),
    (("pad_right", -1), str),
    (("starts_with", "a"), lambda text: text.startswith("a")),
    (("ends_with", ""), lambda _: True),
    (("contains", "B"), lambda text: "B" in text),
    (("mask",), lambda text: "*" * len(text)),
    (("mask", 2, 1), lambda t: t[0] + "*" * (len(t) - 3) + t[-2:] if len(t) > 3 else "*" * len(t)),
    (("sha256",), lambda text: hashlib.sha256(text.encode()).hexdigest()),
]


@pytest.mark.parametrize("alphabet", [ASCII, UNICODE], ids=["ascii", "unicode"])
@pytest.mark.parametrize(("call", "expected"), CASES, ids=[str(call) for call, _ in CASES])
def test_agrees_with_python(call, expected, alphabet):
    values = texts(alphabet)
    assert run(call[0], values, *call[1:]) == [None if text is None else expected(text) for text in values]


@pytest.mark.parametrize(
    ("name", "expected"), [("upper", str.upper), ("lower", str.lower), ("title", str.title)]
)
def test_every_cased_letter_changes_as_in_python(name, expected):
    letters = [letter for letter in map(chr, range(0x20000)) if letter.upper() != letter.lower()]
    assert run(name, letters) == list(map(expected, letters))


def test_options_may_be_fields():
    assert run("replace", ["aba", "aba", "aba"], ["a", "", None], "x") == ["xbx", "aba", None]
    assert run("substring", ["abcd", "abcd", "abcd"], [1, -2, None], [2, 5, 1]) == ["bc", "cd", None]
    assert run("pad_left", ["é", "abc", "a", None], [3, -(2**63), None, 2], "0") == ["00é", "abc", None, None]
    assert refused("pad_left", ["a", "b"], [1, 10**9]) == {1: "the width 1000000000 is more than 10000"}


@pytest.mark.parametrize(
    ("text", "pattern", "group", "expected"),
    [
        ("a(1)", r"\((\d)\)", 1, "1"),
        ("(x", r"[(](?:y)?(?P<n>x)", 1, "x"),
        ("]ab", r"[](](a)(b)", 2, "b"),
        ("(ab", r"\Q(\E(a(b))", 2, "b"),
        ("a(", r"a\Q(", 0, "a("),
        ("AB", r"(?i)x|ab", 0, "AB"),
        ("a", r"[[:alpha:](](b)?", 0, "a"),
    ],
)
def test_extract_counts_groups_as_re2_does(text, pattern, group, expected):
    assert run("regex_extract", [text, "", None], pattern, group) == [expected, None, None]


def test_replacements_hold_groups_and_literals():
    assert run("regex_replace", ["ab"], "(a)", r"${1}1 \1 $0 \$1 $ \n \\") == [r"a1 a a $1 $ \n \b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("upper", [1]), "expected text, found long"),
        (("split", ["a"], ""), "separator is empty"),
        (("split", ["a"], ["b"]), "must be a constant"),
        (("pad_left", ["a"], 3, "ab"), "one character"),
        (("pad_left", ["a"], 10**9), "at most"),
        (("clean", ["a"], 1), "true or false"),
        (("regex_match", ["a"], "(?=a)"), "invalid regular expression"),
        (("regex_match", ["a"], r"\C"), "cut a character"),
        (("regex_extract", ["a"], "(a)", 2), "from 0 to 1"),
        (("regex_replace", ["a"], "a", "$1"), "no group 1"),
        (("hmac_sha256", ["a"], "hunter2"), "^expected the name of an environment variable, in upper case$"),
    ],
)
def test_mistakes_are_found_when_binding(call, message):
    with pytest.raises(ArgumentError, match=message):
        bind(*call)


@pytest.mark.parametrize("longest", [55, 130])
@pytest.mark.parametrize("key", [None, "k", "é" * 32, "long" * 20])
def test_large_batches_hash_as_hashlib_does(longest, key, monkeypatch):
    generator = random.Random(longest)
    values = [generator.randbytes(row % (longest + 1)) for row in range(13_001)]
    if key is None:
        hashed, expected = run("sha256", [*values, None]), [hashlib.sha256(value) for value in values]
    else:
        monkeypatch.setenv("KEY", key)
        hashed = run("hmac_sha256", [*values, None], "KEY")
        expected = [hmac.new(key.encode(), value, "sha256") for value in values]
    assert hashed == [*(digest.hexdigest() for digest in expected), None]


def test_the_key_is_read_when_hashing_and_not_when_binding(monkeypatch):
    monkeypatch.delenv("KEY", raising=False)
    call, arrays = bind("hmac_sha256", ["what do ya want for nothing?"], "KEY")
    with pytest.raises(PathError, match="variable KEY, which is not set"):
        call.kernel(*arrays)
    monkeypatch.setenv("KEY", "Jefe")  # RFC 4231, case 2
    assert call.kernel(*arrays)[0].as_py().startswith("5bdcc146bf60754e6a042426089575c7")


def test_numbers_are_hashed_and_masked_as_their_text():
    assert apply("sha256", pa.array([12], pa.int32())) == apply("sha256", ["12"])
    assert run("mask", [123456], 2) == ["****56"]
