"""Small files are decoded together, and each record is still traced to its own file."""

import pytest

from refold import RunError
from support.avro_files import record, save
from support.pipelines import json_lines, pipeline_of


def run(folder, glob):
    rest = "steps: [field_selector: {n: long(.n)}]\nto: out/a.jsonl\nrejects: out/bad.jsonl"
    pipeline_of(f"from: '{glob}'\n{rest}", folder).run()
    bad = [(row["file"][-7:], row["number"]) for row in json_lines(folder / "out/bad.jsonl")]
    return [row["n"] for row in json_lines(folder / "out/a.jsonl")], bad


@pytest.mark.parametrize("last", ['{"n": "x"}', '{"n": '])
def test_json_lines(tmp_path, last):
    texts = [
        '{"n": "1"}\n\n{"n": "x"}',
        '\ufeff{"n": "2"}\r\n{"n": "3"}\r\n\r\n',
        f'\n\n{{"n": "4"}}\n{last}\n',
    ]
    for name, text in zip("abc", texts, strict=True):
        (tmp_path / f"{name}.jsonl").write_bytes(text.encode())
    assert run(tmp_path, "*.jsonl") == ([1, 2, 3, 4], [("a.jsonl", 3), ("c.jsonl", 4)])


@pytest.mark.parametrize("codecs", [["snappy"] * 3, ["null", "snappy", "deflate"]])
def test_avro(tmp_path, codecs):
    for name, texts, codec in zip(["aa", "bb", "cc"], ["1x", "23", "4xx5"], codecs, strict=True):
        records = [{"n": text} for text in texts]
        save(tmp_path / f"{name}.avro", record(n="string"), records, codec=codec, sync_interval=3)
    assert run(tmp_path, "*.avro") == ([1, 2, 3, 4, 5], [("aa.avro", 2), ("cc.avro", 2), ("cc.avro", 3)])


def test_damage_names_its_own_file(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.avro", record(n="string"), [{"n": "12345"}], codec="snappy")
    damaged = tmp_path / "b.avro"
    damaged.write_bytes(damaged.read_bytes().replace(b"12345", b"12346"))
    with pytest.raises(RunError, match=r"b\.avro: block 1 .* checksum does not match"):
        run(tmp_path, "*.avro")
