"""Casts to numbers, rounding and maths, against Python's `decimal`."""

import decimal
import math
import random
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from avpath.functions.declaration import ArgumentError
from support.function_calls import apply, bind, both_lanes, printed, refused, run  # noqa: F401

NOT_NUMBERS = [
    "",
    " ",
    "-",
    ".",
    "-.",
    "0x10",
    "1,5",
    "1_0",
    "1.2.3",
    "--1",
    "+-1",
    "1 2",
    "1e",
    "١",
    "nan(1)",
]
MODES = {
    "round": decimal.ROUND_HALF_UP,
    "round_even": decimal.ROUND_HALF_EVEN,
    "floor": decimal.ROUND_FLOOR,
    "ceil": decimal.ROUND_CEILING,
    "truncate": decimal.ROUND_DOWN,
}


def numerals():
    generator = random.Random(2)

    def digits(most):
        return "".join(generator.choices("0000123459", k=generator.randint(1, most)))

    edges = [
        str(sign * (2**bits + step)) for bits in (31, 63, 128) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    return edges + [
        generator.choice(["", "", "-", "+", " "])
        + digits(generator.choice([3, 20, 45]))
        + generator.choice(["", "", ".", ".0", "." + digits(3), "." + digits(25)])
        + generator.choice(["", "", "", "e2", "E-3", " "])
        for _ in range(1500)
    ]


@pytest.mark.usefixtures("both_lanes")
@pytest.mark.parametrize(("name", "bits"), [("int", 31), ("long", 63)])
def test_text_becomes_an_integer_only_if_exact(name, bits):
    exact = map(Fraction, map(Decimal, numerals()))
    expected = [n if n.denominator == 1 and -(2**bits) <= n < 2**bits else None for n in exact]
    assert run(f"try_{name}", numerals() + NOT_NUMBERS) == expected + [None] * len(NOT_NUMBERS)


@pytest.mark.usefixtures("both_lanes")
@pytest.mark.parametrize(
    ("precision", "scale"), [(5, 2), (3, 3), (18, 0), (20, 9), (38, 18), (12, 12), (60, 25)]
)
def test_text_becomes_a_decimal_only_if_exact(precision, scale):
    def fits(number):
        unscaled = Fraction(number) * 10**scale
        return unscaled.denominator == 1 and abs(unscaled) < 10**precision

    expected = [number if fits(number) else None for number in map(Decimal, numerals())]
    assert run("try_decimal", numerals() + NOT_NUMBERS, precision, scale) == expected + [None] * len(
        NOT_NUMBERS
    )


def test_all_bad_rows_are_reported_with_their_values():
    assert refused("long", ["1", "2.5", None, "x"]) == {
        1: '"2.5" is not a number that long holds exactly',
        3: '"x" is not a number that long holds exactly',
    }


def test_casts_between_numbers_lose_nothing():
    assert run("try_long", [2.0, 2.5, 2.0**63, -(2.0**63), math.nan, math.inf]) == [
        2,
        None,
        None,
        -(2**63),
        None,
        None,
    ]
    assert run("try_int", [2**31 - 1, 2**31, -(2**31) - 1]) == [2**31 - 1, None, None]
    assert run("try_int", pa.array([2.0**31, 7], pa.float32())) == [None, 7]
    assert run("try_double", [2**53, 2**53 + 1, 2**63 - 1, 2**60]) == [2.0**53, None, None, 2.0**60]
    assert run("try_double", [Decimal("0.1"), Decimal("0.12345678901234567891")]) == [0.1, None]
    assert printed("try_decimal", [0.1, 0.125, 1e30, math.nan], 5, 2) == ["0.10", None, None, None]
    assert run("try_long", [Decimal("3.00"), Decimal("3.01"), Decimal(2**64 + 1)]) == [3, None, None]
    assert run("long", [True, False, None]) == [1, 0, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, None)
            for text in [*NOT_NUMBERS, "9007199254740993", "1e999", "1e-999", "0.1234567890123456789"]
        ),
        *(
            (text, float(text))
            for text in ["0.10000000000000001", "0.30000000000000004", "5e-324", "-Infinity"]
        ),
        *(
            (text, float(text))
            for text in [" +1.5 ", "0.000000", "1.50000000000000000000", "9007199254740992"]
        ),
    ],
)
def test_a_double_keeps_every_digit_whatever_else_is_in_the_batch(text, expected):
    assert run("try_double", [text]) == run("try_double", [text, "x"])[:1] == [expected]


def test_booleans():
    assert run("try_boolean", [" TRUE", "n", "0", "2", "", None]) == [True, False, False, None, None, None]
    assert run("try_boolean", [1.0, 0.0, 0.5]) == [True, False, None]


@pytest.mark.parametrize("places", [-2, 0, 1, 2, 7, 18])
@pytest.mark.parametrize("name", MODES)
def test_rounding_agrees_with_decimal_on_the_printed_value(name, places):
    generator, context = random.Random(3), decimal.Context(400, MODES[name])
    step = Decimal(1).scaleb(-places)
    written = [
        Decimal(generator.randint(-3000, 3000) * 5).scaleb(-generator.randint(0, 8)) for _ in range(400)
    ]
    assert run(name, written, places) == [context.quantize(number, step) for number in written]
    floats = [*map(float, written), *(generator.uniform(-1, 1) * 10.0**power for power in range(-20, 20))]
    floats += [math.nextafter(number, way) for number in floats for way in (-math.inf, math.inf)]
    floats += [1.7e308, 0.49999999999999994, 4503599627370495.5]
    assert run(name, floats, places) == [float(context.quantize(Decimal(repr(x)), step)) for x in floats]


def test_rounding_edges():
    assert printed("round", [Decimal("9.99"), None], 1) == ["10.0", None]
    assert printed("round", [math.inf, math.nan, -0.2]) == ["Infinity", "NaN", "0.0"]
    assert printed("round", pa.array([2.675], pa.float32()), 2) == ["2.68"]
    assert printed("ceil", [Decimal("0.5")], -3) == ["1000"]
    assert run("round", [-15, 14], -1) == [-20, 10]
    assert list(refused("round", [1, 2**63 - 1], -1)) == [1]
    assert apply("round", pa.array([Decimal(1)], pa.decimal128(38, 4)), 2).type == pa.decimal128(37, 2)


def test_results_that_do_not_exist_are_bad():
    assert refused("abs", [-1, -(2**63)]) == {1: "-9223372036854775808 has no opposite that fits long"}
    assert refused("sqrt", [4, None, -1]) == {2: "sqrt(-1) is not a finite number"}
    assert refused("power", [10, 2], 400) == {0: "power(10, 400) is not a finite number"}
    assert list(refused("ln", [0.0, None, math.inf])) == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("decimal", ["1"], 77), "from 1 to 76"),
        (("decimal", ["1"], 5, 6), "from 0 to 5"),
        (("long", [{"a": 1}]), "found record"),
        (("round", ["1"]), "expected a number"),
        (("round", [1.5], 0.5), "must be a whole number"),
    ],
)
def test_mistakes_are_found_when_binding(call, message):
    with pytest.raises(ArgumentError, match=message):
        bind(*call)
