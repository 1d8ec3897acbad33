import bz2
import datetime as dt
import gzip
import json
import pickle
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from pydantic import ValidationError

from avpath import types
from avpath.arrow.needs import EVERYTHING, NOTHING
from avpath.values import to_records
from refold.base import limits
from refold.errors import RunError
from refold.formats.json import reader as reader_module
from refold.formats.json.reader import JsonInput, JsonLinesInput
from refold.plugins.format import SchemaMisfitError, Split
from support.files import DATA, decode_all, local_file, read_records
from support.json_cases import as_text, exactly, open_text, random_lines

RECORDS = [{"id": number, "memo": 'ends with \\"],{ é'} for number in range(3000)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ONLY_A = frozenset({("a",)})


@pytest.fixture(params=[False, True], ids=["library", "fast"])
def fast(request):
    return request.param


@pytest.fixture
def opened(tmp_path):
    def open_file(text, name="in.json", **options):
        return open_text(tmp_path / name, text.encode() if isinstance(text, str) else text, **options)

    return open_file


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(reader_module, "CHUNK_BYTES", 1000)


def failures(reader, needs=EVERYTHING, fast=False):
    """The number, counted from 1, and the reason of each bad record."""
    found, before = [], 0
    for decoded in decode_all(reader, needs, fast):
        found += [(before + bad.position + 1, bad.reason) for bad in decoded.unreadable]
        before += decoded.span
    return found


@pytest.mark.parametrize("case", sorted((DATA / "inputs").glob("json*")), ids=lambda case: case.name)
def test_hard_inputs(case, fast):
    reader = JsonLinesInput().open([local_file(path) for path in case.glob("input*")], None)
    if (case / "expected_error.txt").exists():
        assert [line for line, _ in failures(reader, fast=fast)] == [137]
        return
    written = [text for decoded in decode_all(reader, fast=fast) for text in as_text(decoded.batch)]
    expected = (case / "expected.jsonl").read_text("utf-8").split("\n")[:-1]
    assert len(written) == len(expected)
    assert all(exactly(got) == exactly(wanted) for got, wanted in set(zip(written, expected, strict=True)))


LAYOUTS = {
    "lines": LINES,
    "windows": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "old mac": LINES.replace("\n", "\r"),
    "joined files": "\ufeff" + LINES.replace('{"id": 2000', '\ufeff{"id": 2000'),
    "one-line array": json.dumps(RECORDS),
    "pretty array": "\ufeff" + json.dumps(RECORDS, indent=2),
    "array on each line": "".join(json.dumps(RECORDS[at : at + 30]) + "\n[]\n" for at in range(0, 3000, 30)),
    "pretty objects": "\n".join(json.dumps(record, indent="\t") for record in RECORDS),
    "touching objects": LINES.replace("\n", ""),
}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_text_decides_the_layout(layout, opened, fast):
    reader = opened(LAYOUTS[layout], "in.jsonl")
    assert read_records(reader, fast=fast) == RECORDS
    chunks = list(reader.chunks(Split(reader.files[0])))
    assert len(chunks) > 10
    assert 0 <= reader.files[0].size - sum(chunk.size for chunk in chunks) < 10


@pytest.mark.parametrize("cut_in", [[1] * 40_000, "a," * 40_000], ids=["an array", "a string"])
def test_a_first_record_may_be_longer_than_what_tells_the_layout(cut_in, opened):
    text = '{"a": [\n{"b": 1}\n], "long": %s}' % json.dumps(cut_in)  # noqa: UP031
    assert read_records(opened(text)) == [{"a": [{"b": 1}], "long": cut_in}]


def test_a_long_file_whose_first_line_is_cut_short_still_holds_lines(opened):
    assert [line for line, _ in failures(opened('{"id": [\n' + LINES))] == [1]


@pytest.mark.parametrize("text", ["", "\ufeff", " \n\n", "[]", "[\n]\n"])
def test_no_records(text, opened):
    assert read_records(opened(text)) == []


@pytest.mark.parametrize("text", ['{"a":1}', '{\n  "a": 1\n}\n', '{"a":\n1}', ' [{"a":1}] '])
def test_one_record(text, opened):
    assert read_records(opened(text)) == [{"a": 1}]


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
    ],
)
def test_compression(ending, compress, opened):
    packed = compress(LINES.encode())
    assert read_records(opened(packed + packed, f"in.jsonl.{ending}")) == RECORDS * 2
    with pytest.raises(RunError, match=r"in\.jsonl.*runcated"):
        read_records(opened(packed[:-20], f"in.jsonl.{ending}"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_must_be_named(encoding, opened):
    text = '{"a":"é"}\n'.encode(encoding)
    assert read_records(opened(text, encoding=encoding)) == [{"a": "é"}]
    with pytest.raises(RunError, match="`encoding`"):
        read_records(opened(text))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("path", [".data.items", "$.data.items[*]", '."data"."items"'])
def test_records_below_a_path(path, opened, fast):
    def page(records):
        return {"meta": {"items": [1]}, "other": RECORDS[:50], "n": -1, "data": {"items": records, "s": "]"}}

    whole = json.dumps(page(RECORDS), indent=1)
    pages = [page(RECORDS[:-1]), page(None), page([]), page(RECORDS[-1])]
    for text in (whole, json.dumps(pages), "\n".join(map(json.dumps, pages))):
        assert read_records(opened(text, records=path), fast=fast) == RECORDS


@pytest.mark.parametrize("path", [".entry?.resource", ".entry.resource?"])
def test_a_path_that_may_be_missing(path, opened, fast):
    bundles = '{"total": 0}\n{"entry": [{"resource": {"id": 1}}]}'
    assert read_records(opened(bundles, records=path), fast=fast) == [{"id": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"item": []}', r"names \.items, which is not there; did you mean \.item\?"),
        ('{"items": 3}', "expected an array or an object at `records`"),
        ('{"items": [],\n"x": [1,]}', "line 2: not valid JSON"),
        ('{"x": tru, "items": []}', "line 1: not valid JSON"),
        ('{"items": [{"a": 1}]', "truncated"),
    ],
)
def test_mistakes_around_the_records(text, message, opened):
    with pytest.raises(RunError, match=message):
        read_records(opened(text, records=".items"))


@pytest.mark.usefixtures("small_chunks")
def test_the_entries_of_an_object_as_records(opened, fast):
    users = {f'u"{record["id"]}': record for record in RECORDS}
    entries = [{"key": key, "value": value} for key, value in users.items()]
    pages = [{"users": users}, {"users": {}}, {"users": []}, {"users": None}]
    for text, path in [(json.dumps(users, indent=1), ".*"), (json.dumps(pages), ".users.*")]:
        assert read_records(opened(text, records=path), fast=fast) == entries
    damaged = opened('{"a": 1, "b": oops, {"key": "x"}, "c": 3,}', records=".*")
    assert [number for number, _ in failures(damaged, fast=fast)] == [2, 3, 5]


def test_too_many_ids_at_the_top_name_the_way_to_read_them(opened):
    text = json.dumps({f"u{number}": {"n": 1} for number in range(limits.MAX_FIELDS + 1)})
    with pytest.raises(RunError, match=r"`records: \.\*`"):
        read_records(opened(text))
    assert len(read_records(opened(text, records=".*"))) == limits.MAX_FIELDS + 1


def test_records_must_be_a_plain_path():
    with pytest.raises(ValidationError, match="path of field names"):
        JsonInput(records=".items[0]")


def test_an_array_that_is_cut_anywhere_is_refused(opened):
    text = json.dumps(RECORDS[:2], indent=1)
    for size in range(1, len(text)):
        with pytest.raises(RunError, match="truncated"):
            read_records(opened(text[:size]))


@pytest.mark.usefixtures("small_chunks")
def test_a_bad_record_in_an_array_has_its_number_and_line(opened, fast):
    text = json.dumps(RECORDS, indent=1).replace('"id": 2500', '"id": oops')
    ((number, reason),) = failures(opened(text), fast=fast)
    assert number == 2501
    assert reason.endswith("(line 10003)")
    assert [number for number, _ in failures(opened('[{"a":1},,{"a":2},7,]'), fast=fast)] == [2, 4, 5]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a":1,"b":[1,]}', "trailing comma"),
        (b'{"a":1,"b":01}', "invalid number"),
        (b'{"a":NaN,"b":"\\udc00"}', "surrogate"),
        (b'{"a":1,"b":NaN5}', "not valid JSON"),
        (b'{"a":1,"b":-NaN}', "not valid JSON"),
        (b'{"a":1,"b":"\\udc00"}', "surrogate"),
        (b'{"a":1,"b":"\\ud800"}', "surrogate"),
        (b'{"a":1,"b":"\xe9"}', "`encoding`"),
        (b'{"a":1,"b":"\t"}', "invalid character"),
        (b'{"a":1,"b":', "truncated"),
        (b'{"a":1} x', "trailing characters"),
        (b"17", "must be a JSON object"),
        (b'{"b":' + b"[" * 100 + b"]" * 100 + b"}", "nested more than 100"),
        (b'{"b":' + b"[" * 100_000, "nested more than 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("number", [1, 3])
def test_malformed_json_is_bad_even_where_it_is_not_needed(line, reason, number, opened, fast):
    lines = [b'{"a":1}', b"", b'{"a":2}']
    lines.insert(number - 1, line)
    reader = opened(b"\n".join(lines) + b"\n")
    ((found_number, found_reason),) = failures(reader, ONLY_A, fast)
    assert found_number == number
    assert reason in found_reason
    assert read_records(reader, ONLY_A, fast) == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},\n{}]", "{} {}"])
def test_nan_and_infinity_are_read_as_python_writes_them(layout, opened, fast):
    records = [{"a": float("nan"), "b": [float("inf"), float("-inf")], "c": ' NaN, " NaN'}, {"a": 1.5}]
    read = read_records(opened(layout.format(*map(json.dumps, records))), fast=fast)
    assert json.dumps(read) == json.dumps([records[0], {"a": 1.5, "b": None, "c": None}])


@pytest.mark.parametrize(
    ("text", "passed_over"),
    [
        ('null\n{"a":1}\n\n null\r\n{"a":2}\n', {"null records": 2, "blank lines": 1}),
        ('[null, {"a":1}, {"a":2}]', {"null records": 1}),
        ('{"a":1}\n{"a":2}\n', {}),
    ],
)
def test_what_carries_no_record_is_passed_over_and_counted(text, passed_over, opened, fast):
    (decoded,) = decode_all(opened(text), fast=fast)
    assert to_records(decoded.batch) == [{"a": 1}, {"a": 2}]
    assert (decoded.passed_over, decoded.unreadable) == (passed_over, [])


def test_nesting_up_to_the_limit_is_read(opened, fast):
    text = '{"a":' * 100 + "1" + "}" * 100
    assert read_records(opened(text), fast=fast) == [json.loads(text)]


@pytest.mark.parametrize(
    "value", ['{"k":1,"k":2}', '{"k":"\\u003a","\\u006b":"\\u003a\\u003a"}', "1e400", "9" * 77]
)
def test_what_cannot_be_held_is_bad_where_it_is_needed(value, opened, fast):
    reader = opened(f'{{"a":1}}\n{{"a":2,"b":{value}}}\n')
    ((line, reason),) = failures(reader, fast=fast)
    assert line == 2
    assert reason in (".b.k: the key is repeated with another value", ".b: a number has more than 76 digits")
    assert read_records(reader, ONLY_A, fast) == [{"a": 1}, {"a": 2}]


def test_a_key_repeated_with_its_value_loses_nothing(opened, fast):
    assert read_records(opened('{"a":1,"a":1}'), fast=fast) == [{"a": 1}]


def test_a_record_past_the_size_limit_is_refused(opened, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(RunError, match="at byte 8 is larger than the limit of 1 MB"):
        read_records(opened('{"a":1}\n{"a":"' + "x" * (1 << 20) + '"}\n'))


@pytest.mark.parametrize("size", [1, 7, 64, 1000])
def test_splits_hold_each_line_once(size, opened):
    lines = random_lines(random.Random(size))
    reader = pickle.loads(pickle.dumps(opened(b"\xef\xbb\xbf" + b"\n\n".join([b"{}", *lines]))))
    decode = reader.decoder(reader.infer(full=True), NOTHING, fast=False)
    parts = [
        decode(chunk) for split in reader.splits(reader.files[0], size) for chunk in reader.chunks(split)
    ]
    assert not any(part.unreadable for part in parts)
    assert sum(len(part.batch) for part in parts) == len(lines) + 1
    assert sum(part.span for part in parts) == 2 * len(lines) + 1


def test_only_plain_lines_are_split(opened):
    counts = [
        len(reader.splits(reader.files[0], 1000))
        for reader in (
            opened(LINES, "a.json"),
            opened(LAYOUTS["pretty objects"], "b.jsonl"),
            opened(gzip.compress(LINES.encode()), "c.jsonl.gz"),
        )
    ]
    assert counts == [len(LINES) // 1000 + 1, 1, 1]


@pytest.mark.parametrize(
    ("late", "route", "is_misfit"),
    [
        ('{"a":{"n":1,"new":null}}', (), True),
        ('{"a":{"n":1,"new":null}}', ("a",), True),
        ('{"a":{"n":1,"new":null}}', ("a", "new"), True),
        ('{"a":{"n":1,"new":null}}', ("a", "n"), False),
        ('{"a":{"n":1.0}}', ("a", "n"), True),
        ('{"a":"text"}', ("a", "n"), True),
        ('{"a":"text"}', ("x",), False),
        ('{"x":1152921504606846976}', ("x",), True),
        ('{"x":0.10000000000000001}', ("x",), True),
        ('{"x":3}', ("x",), False),
    ],
)
def test_a_misfit_is_what_would_change_the_needed_schema(late, route, is_misfit, opened, fast):
    reader = opened(('{"a":{"n":1},"x":0.5,"pad":"' + "x" * 5000 + '"}\n') * 150 + late)
    sample = reader.infer(full=False)
    assert not sample.final
    decode = reader.decoder(sample, frozenset({route}), fast)
    (chunk,) = reader.chunks(Split(reader.files[0]))
    if is_misfit:
        with pytest.raises(SchemaMisfitError):
            decode(chunk)
    else:
        assert to_records(decode(chunk).batch) == read_records(reader, frozenset({route}))


DECLARED = pa.schema(
    [
        pa.field("n", pa.int32(), nullable=False),
        pa.field("day", pa.date32()),
        pa.field("at", pa.timestamp("ms", "UTC")),
        pa.field("clock", pa.time64("us")),
        pa.field("price", pa.decimal128(5, 2)),
        pa.field("raw", pa.binary()),
        pa.field("ratio", pa.float64()),
        types.with_details(pa.field("suit", pa.string()), {"symbols": ["HEARTS"]}),
    ]
)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("day", '"1969-12-31"', dt.date(1969, 12, 31)),
        ("at", '"2024-05-01T12:00:00.250000+02:00"', dt.datetime(2024, 5, 1, 10, 0, 0, 250_000, dt.UTC)),
        ("clock", '"01:02:03.5"', dt.time(1, 2, 3, 500_000)),
        ("price", "19.9", Decimal("19.90")),
        ("raw", '"/wA="', b"\xff\0"),
        ("ratio", '"-Infinity"', float("-inf")),
        ("ratio", "0.10000000000000001", 0.1),
        ("suit", '"HEARTS"', "HEARTS"),
    ],
)
def test_declared_types_are_read_from_their_spelling(name, text, value, opened, fast):
    reader = opened(f'{{"n":1,"{name}":{text}}}\n{{"n":2}}\n', declared=DECLARED)
    assert [record[name] for record in read_records(reader, fast=fast)] == [value, None]


@pytest.mark.parametrize(
    "fields",
    [
        '"day":null',
        '"n":2147483648',
        '"n":"1"',
        '"n":1,"extra":1',
        '"n":1,"day":"2023-02-29"',
        '"n":1,"at":"2024-05-01T12:00:00"',
        '"n":1,"at":"2024-05-01T12:00:00.0001Z"',
        '"n":1,"price":1.234',
        '"n":1,"price":1000',
        '"n":1,"raw":"not base64"',
        '"n":1,"suit":"hearts"',
    ],
)
def test_a_declared_schema_is_checked_whole(fields, opened, fast):
    reader = opened(f'{{"n":7}}\n{{{fields}}}\n', declared=DECLARED)
    (decoded,) = decode_all(reader, frozenset({("n",)}), fast)
    assert to_records(decoded.batch) == [{"n": 7}]
    assert [(bad.position, bad.text) for bad in decoded.unreadable] == [(1, f"{{{fields}}}")]


def test_an_unknown_symbol_takes_the_default_of_its_enum(opened, fast):
    suit = types.with_details(pa.field("suit", pa.string()), {"symbols": ["A", "B"], "default": "B"})
    reader = opened('{"suit":"A"}\n{"suit":"C"}\n', declared=pa.schema([suit]))
    assert read_records(reader, fast=fast) == [{"suit": "A"}, {"suit": "B"}]


def test_a_missing_key_takes_its_declared_default(opened, fast):
    field = types.with_details(pa.field("n", pa.int64()), {"default": 5}, types.FIELD_DETAILS)
    reader = opened('{}\n{"n":null}\n{"n":1}\n', declared=pa.schema([field]))
    assert read_records(reader, fast=fast) == [{"n": 5}, {"n": None}, {"n": 1}]
