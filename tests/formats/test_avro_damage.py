import zlib

import pytest

from refold.errors import RunError
from refold.formats.avro import codecs
from refold.formats.varints import long_bytes, unsigned_bytes
from support.avro_files import SYNC, array, read_table, record, save, save_blocks
from support.files import DATA

pytestmark = pytest.mark.parametrize("fast", [False, True])
ROW = record(id="long", text="string")
ROWS = [{"id": number, "text": "abc"} for number in range(100)]
HUGE = long_bytes(2**62)


def test_a_cut_anywhere_but_between_blocks_is_called_truncated(fast, tmp_path):
    whole = save(
        tmp_path / "a.avro", ROW, ROWS, codec="deflate", sync_marker=SYNC, sync_interval=400
    ).read_bytes()
    for size in range(len(whole)):
        if not whole[:size].endswith(SYNC):
            (tmp_path / "cut.avro").write_bytes(whole[:size])
            with pytest.raises(RunError, match=r"cut\.avro: .*truncated"):
                read_table(tmp_path / "cut.avro", fast=fast)


def test_the_error_names_the_block(fast):
    with pytest.raises(RunError, match=r"input\.avro: block 4 at byte \d+ is truncated"):
        read_table(DATA / "inputs" / "avro_cut_mid_block" / "input.avro", fast=fast)


@pytest.mark.parametrize(
    ("kind", "good", "bad", "message"),
    [
        (["null", "int"], b"\0", b"\x01\x02", r"\.v has no union branch -1 \(record 3\)"),
        (["null", "int", "string"], b"\0", b"\x06", "has no union branch 3"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, b"\0", b"\x01", "no valid enum"),
        ("boolean", b"\0", b"\x02", "no valid boolean"),
        ("int", b"\0", long_bytes(2**31), "no valid int"),
        ("long", b"\0", b"\xff" * 9 + b"\x02", "more than 64 bits"),
        ("string", b"\0", HUGE, "runs past its end"),
        ("string", b"\0", b"\x01", "negative length"),
        ("double", bytes(8), bytes(7), "runs past its end"),
        ("int", b"\0", b"\0\0", "1 bytes follow its last record"),
        (array("null"), b"\0", HUGE + b"\0", "past the limit"),
        (array(record("N", a="null", b="null")), b"\0", long_bytes(2 << 20) + b"\0", "past the limit"),
        (array("long"), b"\0", long_bytes(-(2**63)) + b"\0\0", "past the limit"),
        (["null", "Row"], b"\0", b"\x02" * 100_000 + b"\0", "deeper than the limit of 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_inside_a_block(kind, good, bad, message, fast, tmp_path):
    path = save_blocks(tmp_path / "a.avro", record(v=kind), [(1, good), (2, good + bad)])
    with pytest.raises(RunError, match=f"block 2 at byte .*{message}"):
        read_table(path, needs=frozenset(), fast=fast)


@pytest.mark.parametrize(
    ("count", "message"), [(2**61, "past the limit"), (2**62, "states 4,611,"), (-1, "states -1 records")]
)
def test_an_impossible_count_of_records(count, message, fast, tmp_path):
    with pytest.raises(RunError, match=message):
        read_table(save_blocks(tmp_path / "a.avro", record(v="null"), [(count, b"")]), fast=fast)


def test_a_wrong_snappy_checksum(fast, tmp_path):
    block = codecs.compress("snappy", memoryview(b"\x02"))
    blocks = [(1, block), (1, block.replace(b"\x02", b"\x04", 1)), (1, block)]
    with pytest.raises(RunError, match=r"block 2 .* checksum does not match"):
        read_table(save_blocks(tmp_path / "a.avro", record(v="int"), blocks, "snappy"), fast=fast)


@pytest.mark.parametrize("codec", codecs.CODECS[1:])
def test_a_block_that_does_not_decompress(codec, fast, tmp_path):
    block = codecs.compress(codec, memoryview(bytes(range(100))))
    for broken in (block[:-8], b"\x07" * 30):
        for before in (0, 2):
            blocks = [(100, block)] * before + [(100, broken), (100, block)]
            with pytest.raises(RunError, match=rf"block {before + 1} .* is damaged"):
                read_table(save_blocks(tmp_path / "a.avro", record(v="int"), blocks, codec), fast=fast)


@pytest.mark.parametrize(
    ("codec", "block", "message"),
    [
        ("snappy", unsigned_bytes(1 << 31) + bytes(9), "expands past the limit"),
        ("snappy", unsigned_bytes(1 << 19) + bytes(9), "impossible length"),
        ("deflate", zlib.compress(bytes(2 << 20), wbits=-15), "expands past the limit"),
    ],
    ids=["stated", "impossible", "bomb"],
)
def test_the_expanded_size_is_limited(codec, block, message, fast, tmp_path, monkeypatch):
    monkeypatch.setattr(codecs, "MAX_BLOCK_BYTES", 1 << 20)
    with pytest.raises(RunError, match=message):
        read_table(save_blocks(tmp_path / "a.avro", record(v="int"), [(1, block)], codec), fast=fast)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b'{"id": 1}', "not an Avro file"),
        (lambda data: data[:-1] + b"?", "sync marker"),
        (lambda data: data + b"\x02" + HUGE, "the limit is 512 MiB"),
        (lambda data: data[:5] + HUGE, "header is damaged"),
        (lambda data: data.replace(b"null", b"lzo!"), "unknown codec 'lzo!'"),
        (lambda data: data.replace(b'"int"', b'"Int"'), "'Int' is not a known type"),
        (lambda data: data.replace(b'"int"', b"{int}"), "schema in its header"),
    ],
)
def test_damage_around_the_blocks(change, message, fast, tmp_path):
    path = save_blocks(tmp_path / "a.avro", record(v="int"), [(1, b"\0")])
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(RunError, match=message):
        read_table(path, fast=fast)


def test_a_short_schema_that_spells_out_to_billions_of_fields(fast, tmp_path):
    schema = record("T0", v="int")
    for level in range(1, 40):
        schema = record(f"T{level}", a=schema, b=f"T{level - 1}")
    with pytest.raises(RunError, match="more fields than the limit"):
        read_table(save_blocks(tmp_path / "a.avro", schema, []), fast=fast)
