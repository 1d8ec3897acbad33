import itertools
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from avpath.arrow.needs import EVERYTHING
from avpath.kernels import BreakEven
from refold.formats.csv import cells, cutting
from refold.formats.csv.fast.cut_kernel import mark_cells
from refold.formats.csv.reader import CsvInput
from refold.plugins.format import Split
from support.csv_cases import EDGES, check_reading, check_writing
from support.files import local_file


@pytest.mark.parametrize("seed", range(10))
def test_lanes_read_alike(seed, tmp_path):
    chance = random.Random(seed)
    for _ in range(30):
        check_reading(chance, tmp_path / "case.csv")


def test_the_kernel_takes_exactly_what_is_utf8():
    marks = np.zeros(1000, np.uint8)
    for number, signs in enumerate(itertools.product(EDGES, EDGES, *[b"a\x80\xbf\xc2"] * 3)):
        line = b"x" * (0, 60, 62, 63)[number % 7 % 4] + bytes(signs) + b",1\n"
        text = np.frombuffer(line + b"\xff" * 128, np.uint8)
        is_utf8 = line.decode(errors="ignore").encode() == line
        assert mark_cells(text, len(line), ord(","), ord('"'), 2, marks) == is_utf8, line


@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_the_kernel_reads_numbers_of_every_length(kind, tmp_path, monkeypatch):
    digits, scales = "918273645546372819", {int: [0], float: range(1, 15), Decimal: [3]}[kind]
    texts = [
        f"{sign}{digits[:whole]}.{digits[:scale]}".rstrip(".")
        for sign, scale in itertools.product(["", "-"], scales)
        for whole in range(1, (16 if kind is float else 19) - scale)
    ]
    (path := tmp_path / "a.csv").write_text("n,m\n" + "".join(f"{text},x\n" for text in texts))
    monkeypatch.setattr(cutting, "_break_even", BreakEven(-1))
    reader = CsvInput().open([local_file(path)], None)
    (chunk,), expected = reader.chunks(Split(reader.files[0])), pa.array(map(kind, texts))
    assert cells.read_cells(chunk, {"n": expected.type}, (), fast=True).columns["n"] == expected


def test_lanes_write_alike():
    for seed in range(500):
        check_writing(random.Random(seed))


@pytest.mark.parametrize(
    "text",
    [
        'id,name,kg,price\n1,"Ann, ""B""\nC",2.5,1.50\n-2,Zoë,,-3.00\n',
        'id;name;kg;price\r\n1;"Ann, ""B""\nC";2,5;1,50\r\n-2;Zoë;;-3,00',
        '"id","name","kg","price"\n"1","Ann, ""B""\nC","2.5","1.50"\n"-2","Zoë","","-3.00"\n',
    ],
)
def test_the_kernels_give_usual_tables_their_types(text, tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    monkeypatch.setattr(cutting, "_break_even", BreakEven(-1))
    monkeypatch.setattr(cells, "_by_pyarrow", None)
    reader = CsvInput().open([local_file(path)], None)
    inferred, (chunk,) = reader.infer(full=True), reader.chunks(Split(reader.files[0]))
    kinds = dict(zip(inferred.schema.names, inferred.schema.types, strict=True))
    read = cells.read_cells(chunk, kinds, (), fast=True)
    assert read.lines.tolist() == [0, 2]
    assert pa.record_batch(read.columns) == reader.decoder(inferred, EVERYTHING, True)(chunk).batch
    assert pa.table(read.columns).to_pylist() == [
        {"id": 1, "name": 'Ann, "B"\nC', "kg": 2.5, "price": Decimal("1.50")},
        {"id": -2, "name": "Zoë", "kg": None, "price": Decimal("-3.00")},
    ]
