"""Random tables that hold the CSV kernels equal to the library lane."""

import math
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa

from avpath.arrow.needs import EVERYTHING
from avpath.kernels import BreakEven
from avpath.values import to_records
from refold.errors import RunError
from refold.formats.csv import cutting
from refold.formats.csv.reader import CsvInput
from refold.formats.csv.writer import CsvOutput
from refold.plugins.format import Inferred, SchemaMisfitError, Split
from support.files import local_file
from support.json_cases import random_double, random_number

NEAR_NUMBERS = [
    *(
        "-0",
        "-0.0",
        "0.0",
        "00",
        "01",
        "1.",
        ".5",
        "-",
        "1.50",
        "1.234",
        "1,234",
        "1 234",
        "+1",
        "1e5",
        "NaN",
    ),
    *("0.10", "-0.00", "9" * 15, "9" * 16, "9" * 18, "9" * 19, "0." + "0" * 20 + "1", "1..2", "--1", "NA"),
    *("1234567.", "12345678.", "-1234567", "-12345678", "-01234567", "1.2345678.9", "-.5", "1-", "1:", "1/"),
    *("9007199254740993", "-.1234567", "0.00000000000001", "1234567.12345670", "9223372036854775808"),
]
LETTERS = [
    '"',
    "'",
    ",",
    ";",
    "\t",
    " ",
    ".",
    "-",
    "=",
    "\n",
    "\r\n",
    "é",
    "€😀",
    "\ufeff",
    "\0",
    "a",
    "x" * 30,
    "# ",
]
SPLINTERS = [b'"', b"'", b",", b";", b"\n", b"\r", b"\r\n", b'""', b"\xff", b"\xc3", b" ", b"0", b".", b""]
# The bytes on each side of every limit in UTF-8.
EDGES = bytes.fromhex("7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")


def _text(chance):
    return "".join(chance.choices(LETTERS, k=chance.randrange(6)))


def _cell_maker(chance, point):
    scale = chance.randint(1, 4)
    usual = chance.choice(
        [
            lambda: str(chance.randint(-(10 ** chance.randrange(19)), 10 ** chance.randrange(19))),
            lambda: repr(round(chance.uniform(-1000, 1000), chance.randrange(16))).replace(".", point),
            lambda: f"{chance.uniform(-1, 1) * 10 ** chance.randrange(17):.{scale}f}".replace(".", point),
            lambda: _text(chance),
        ]
    )
    oddity, emptiness = chance.choice([0, 0, 0.03, 0.2]), chance.choice([0, 0.1, 0.1, 1])

    def make():
        if chance.random() < oddity:
            return chance.choice([*NEAR_NUMBERS, random_number(chance)])
        return None if chance.random() < emptiness else usual()

    return make


def random_table(chance):
    """The header's line, the other lines, and the options that they are read with."""
    delimiter, quote = chance.choice(",,,;;\t|.- "), chance.choice(['"', '"', '"', "'", "none"])
    point = chance.choice(".,") if delimiter == ";" else "."
    makers = [_cell_maker(chance, point) for _ in range(chance.choice([1, 2, 2, 3, 5, 20]))]
    eagerness, ending = chance.choice([0, 0, 0.2, 1]), chance.choice(["\n", "\r\n"])

    def spelled(cell):
        if quote == "none":
            return (cell or "").replace(delimiter, "").replace("\r", "").replace("\n", "")
        if chance.random() < eagerness or cell == "" or set(cell or "") & {delimiter, quote, "\n"}:
            return quote + (cell or "").replace(quote, 2 * quote) + quote
        return cell or ""

    rows = [[f"c{number}" for number in range(len(makers))]]
    rows += ([make() for make in makers] for _ in range(chance.choice([1, 5, 30, 130])))
    header, *lines = ((delimiter.join(map(spelled, row)) + ending).encode() for row in rows)
    options = {"delimiter": delimiter, "quote": quote, "header": True, "skip_rows": 0}
    extras = [{}, {}, {}, {"decimal": point}, {"thousands": chance.choice(".,' ")}, {"nulls": ["NA", "1"]}]
    return header, lines, options | chance.choice(extras)


def outcome(reader, inferred, needs, fast):
    """Everything that reading gives, in a form that can be compared."""
    found, first = [], 0
    with patch.object(cutting, "_break_even", BreakEven(-1 if fast else math.inf)):
        try:
            inferred = inferred or reader.infer(full=True)
            decode = reader.decoder(inferred, needs, fast)
            for decoded in map(decode, reader.chunks(Split(reader.files[0]))):
                decoded.batch.validate(full=True)
                records = map(repr, to_records(decoded.batch))
                found.append([first, *zip(decoded.positions.tolist(), records, strict=True)])
                found += decoded.unreadable
                first += decoded.span
        except SchemaMisfitError:
            return "misfit"
        except RunError as error:
            return str(error)
    return inferred, found, first


def check_reading(chance, path):
    header, lines, options = random_table(chance)
    body = b"".join(lines)[: chance.choice([None, None, -1])]
    for _ in range(chance.choice([0, 0, 1, 3])):
        at = chance.randrange(len(body) + 1)
        splinter = chance.choice([*SPLINTERS, bytes(chance.choices(EDGES, k=chance.randint(1, 4)))])
        body = body[:at] + splinter + body[at + chance.randrange(2) :]

    def opened(text):
        path.write_bytes(text)
        return CsvInput(**options).open([local_file(path)], None)

    sampled = outcome(opened(header + b"".join(lines[:4])), None, EVERYTHING, fast=False)
    guessed = None if isinstance(sampled, str) else Inferred(sampled[0].schema, final=False)
    needs = chance.choice([EVERYTHING, frozenset({(f"c{chance.randrange(3)}",)})])
    with patch.multiple(cutting, _TOP_BYTES=16, TAIL_BYTES=8):
        for inferred in (None, guessed):
            library, fast = opened(header + body), opened(header + body)
            library.chunk_bytes = fast.chunk_bytes = chance.choice([50, 500, 1 << 20])
            assert outcome(fast, inferred, needs, True) == outcome(library, inferred, needs, False)


def check_writing(chance):
    makers = {
        pa.string(): lambda: _text(chance),
        pa.int64(): lambda: chance.randrange(-(2**63), 2**63) >> chance.choice([0, 20, 50, 63]),
        pa.int32(): lambda: chance.randrange(100),
        pa.float64(): chance.choice([lambda: random_double(chance), lambda: round(chance.uniform(-9, 9), 3)]),
        pa.bool_(): lambda: chance.random() < 0.5,
        pa.decimal128(5, 2): lambda: Decimal(chance.randint(-999, 999)) / 100,
        pa.list_(pa.string()): lambda: [_text(chance)],
        pa.null(): lambda: None,
    }
    rows, emptiness = chance.randint(1, 20), chance.choice([0, 0.1, 0.8])
    columns = [
        pa.array([None if chance.random() < emptiness else makers[kind]() for _ in range(rows)], kind)
        for kind in chance.choices(list(makers), [4, 2, 1, 2, 1, 1, 1, 1], k=chance.randint(1, 5))
    ]
    batch = pa.record_batch(columns, [f"c{number}" for number in range(len(columns))])
    batch = batch[chance.randrange(rows) : chance.choice([None, -1])]
    options = CsvOutput(delimiter=chance.choice(",,;\t|. :"), escape_formulas=chance.random() < 0.7)
    writer = options.bind(batch.schema)
    assert bytes(writer.encode(batch, fast=True)) == bytes(writer.encode(batch, fast=False))
