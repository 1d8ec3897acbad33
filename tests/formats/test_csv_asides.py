"""What is not data: it is passed over and counted, or asked about, and never taken from the records."""

import math
import pickle
import random
from collections import Counter

import pytest

from avpath.arrow.needs import EVERYTHING
from avpath.kernels import BreakEven
from avpath.values import to_records
from refold.errors import RunError
from refold.formats.csv import cutting
from refold.formats.csv.reader import CsvInput
from refold.plugins.format import SchemaMisfitError, Split
from refold.schemas.declared import declared_schema
from support.files import local_file, read_records

SHOPS = "shop,units\nAsh,10\nBirch,25\nCedar,7\n"
ROWS = [("Ash", 10), ("Birch", 25), ("Cedar", 7)]


@pytest.fixture
def opened(tmp_path):
    def reader(*texts, declared=None, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return CsvInput(**options).open(list(map(local_file, paths)), declared and declared_schema(declared))

    return reader


@pytest.fixture(params=[False, True], ids=["library", "kernels"])
def read(request, opened, monkeypatch):
    """The rows, and the counts of the other lines. A bad record is raised as a run would raise it."""
    monkeypatch.setattr(cutting, "_break_even", BreakEven(-1 if request.param else math.inf))

    def outcome(text, chunk_bytes=1 << 20, split_bytes=1 << 30, **options):
        source = opened(text, **options)
        inferred = source.infer(full=True)
        source = pickle.loads(pickle.dumps(source))
        source.chunk_bytes = chunk_bytes
        decode = source.decoder(inferred, EVERYTHING, request.param)
        rows, passed_over, line = [], Counter(), 1
        for split in source.splits(source.files[0], split_bytes):
            for decoded in map(decode, source.chunks(split)):
                for bad in decoded.unreadable:
                    raise RunError(f"0.csv, line {line + bad.position}: {bad.reason}")
                rows += [tuple(record.values()) for record in to_records(decoded.batch)]
                passed_over.update(decoded.passed_over)
                line += decoded.span
        return rows, dict(passed_over)

    return outcome


@pytest.mark.parametrize(
    ("text", "passed_over"),
    [
        (SHOPS + "Total,42\n", {"totals rows": 1}),
        (SHOPS + "\nGRAND TOTAL:,42", {"totals rows": 1, "blank lines": 1}),
        (SHOPS + "Summe,42\n", {"totals rows": 1}),
        ("shop,units\nAsh,10\nBirch,25\nSubtotal,35\nCedar,7\nSubtotal,7\nTotal,42\n", {"totals rows": 3}),
        ("shop,units\nAsh,10\nBirch,25\nA Total,35\nCedar,7\nC Total,7\nTotal,42\n", {"totals rows": 3}),
        (SHOPS + "\n3 rows selected.\n", {"notes": 1, "blank lines": 1}),
        (SHOPS + "Total,42\n(3 rows affected),\n", {"notes": 1, "totals rows": 1}),
        (SHOPS + ",\nFigures may still change,\n", {"notes": 1, "blank lines": 1}),
        (
            "# log\nshop,units\nAsh,10\n#new\nBirch,25\n# a, b, c\nCedar,7\n",
            {"notes": 2, "lines above the table": 1},
        ),
        ("shop,units\n----,-----\nAsh,10\nBirch,25\nCedar,7\n", {"notes": 1}),
        (
            'shop,units\nAsh,10\n\ufeffshop,units\nBirch,25\n"Shop","Units"\nCedar,7\n',
            {"repeated headers": 2},
        ),
        (
            " shop  | units\n-------+------\n Ash   |    10\n Birch |    25\n Cedar |     7\n(3 rows)\n",
            {"notes": 2},
        ),
        ("shop ,units\n-----,-----\nAsh  ,   10\nBirch,   25\nCedar,    7\n", {"notes": 1}),
        (SHOPS + "Gesamtergebnis,42\n", {"totals rows": 1}),
        ("shop,units\n,[pcs]\nAsh,10\nBirch,25\nCedar,7\n", {"units rows": 1}),
        ("shop,units\nAsh,10\n,\nBirch,25\nCedar,7\n", {"blank lines": 1}),
        *((SHOPS.replace(",", mark), {}) for mark in ["||", "::", "~|~", "~", "\x01", ";;"]),
        ("Our shops\n" + SHOPS.replace(",", "||"), {"lines above the table": 1}),
        ('shop::units\n"Ash"::10\nBirch::"25"\nCedar::7\n', {}),
    ],
)
def test_what_is_certain_is_passed_over_and_counted(read, text, passed_over):
    assert read(text) == (ROWS, passed_over)
    assert read(text.replace("\n", "\r\n")) == (ROWS, passed_over)
    assert read(text, declared={"shop": "string", "units": "long"}) == (ROWS, passed_over)


@pytest.mark.parametrize(
    "text",
    [
        SHOPS + "Total,12\n",
        SHOPS + "Total,30\n",
        SHOPS + "Average,9\n",
        "shop,units\nAsh,10\nBirch,20\nCedar,30\n",
        "shop,units\na,1\nb,2\nc,3\nd,6\n",
        "shop,units\n-,--\nBirch,2\n",
        SHOPS + "Total Wine,90\n",
        "shop,units\nAsh,10\nTotal,90\nCedar,7\n",
        "id,shop,city,units\n1,Ash,Rome,4\n2,Birch,Oslo,9\n3,Total,Paris,50\n",
        "id,units\n#1,10\n#2,\n#3,7\n",
        "name,age\nAnn Lee,3\nMary Jo Smith,\n",
        "shop,kg,units\nAsh,NA,n/a\nBirch,2,3\nCedar,3,4\n",
        "shop,2020,2021\nAsh,1,2\n",
        "shop,1,2,3\nAsh,7,2,4\n",
        "shop,2024-01-01,2024-01-02\nAsh,1,2\n",
        "name\nstd::map\nstd::set\n",
        "a,b\n",
        "word\nx\nword\ny\n",
        "col1,col10\nval1,val10\nval2,val20\n",
        "sha256,ISO3166,IATA\nfe12ab90cd34fe12,US06,ROM\nab12ab90cd34fe77,DE11,OSL\n",
        "Q1_1,FY2024,2nd choice\nA1_2,AB1234,1st floor\nB2_1,CD5678,3rd floor\n",
        "a,b\na,x\na,y\nc,z\nc,z\n",
        "a,b,c\nx,y,z\n,b,c\nq,r,s\n",
    ],
)
def test_records_that_only_look_like_something_else_stay(read, text):
    rows, passed_over = read(text)
    assert (len(rows), passed_over) == (text.count("\n") - 1, {})


TWO_TABLES = "id,name\n1,a\n2,b\n\nid,name,city\n3,c,x\n"


@pytest.mark.parametrize(
    ("text", "line", "options", "count"),
    [
        (SHOPS + "Total,50\n", 5, {"totals_rows": "skip"}, 3),
        (SHOPS + "Total,50\n", 5, {"totals_rows": "keep"}, 4),
        (SHOPS + "Yhteensä,42\n\n3 rows selected\n", 5, {"totals_rows": "skip"}, 3),
        (SHOPS + "Yhteensä,42\n", 5, {"totals_rows": "keep"}, 4),
        (SHOPS + "NULL,42\n", 5, {"totals_rows": "skip"}, 3),
        (SHOPS + "Average,14\n", 5, {"totals_rows": "skip"}, 3),
        ("id,name,v\n1,A,30\n2,B,12\nTRAILER,2,\n", 4, {"totals_rows": "skip"}, 2),
        ("day,q1\nDay,Your age\n{d},{q}\n2024-01-15,34\n2024-01-16,41\n", 2, {"units_row": "skip"}, 2),
        (SHOPS + ",42\n", 5, {"totals_rows": "skip"}, 3),
        (SHOPS + "Total,42\nAverage,14\n", 6, {"totals_rows": "skip"}, 3),
        (SHOPS + "Total,42\nDate,3\n", 5, {"totals_rows": "keep"}, 5),
        ("shop,units\nTotal,35\nAsh,10\nBirch,25\n", 2, {"totals_rows": "skip"}, 2),
        (SHOPS + "Checked by the night shift,\n", 5, {"notes": "skip"}, 3),
        (SHOPS + "Checked by the night shift,\n", 5, {"notes": "keep"}, 4),
        (SHOPS + "Confidential\n", 5, {"notes": "skip"}, 3),
        ("shop,units\nAsh,1\n# moved, see log\nBirch,2\nCedar,3\n", 3, {"notes": "skip"}, 3),
        ("shop,depth\nAsh,m\nBirch,2\nCedar,3\n", 2, {"units_row": "skip"}, 2),
        ("shop,depth\nAsh,m\nBirch,2\nCedar,3\n", 2, {"units_row": "keep"}, 3),
        ("a,b,c\n1,2,3\n4,5\n6\n", 3, {"short_rows": "fill"}, 3),
        ("shop,city\nAsh,Rome\nBirch,Oslo\nTotal,2\n", 4, {"totals_rows": "skip"}, 2),
        (SHOPS + "Generated on Jan 2, 2024\n", 5, {"notes": "skip"}, 3),
        ("ann,true\nbob,false\n", 1, {"header": False}, 2),
        ("ann,30\n", 1, {"header": False}, 1),
        ("1::Up::Fun|Kids\n2::Heat::Crime\n", 1, {"header": False}, 2),
        (TWO_TABLES, 5, {"skip_rows": 4}, 1),
        (TWO_TABLES, 5, {"last_line": 3}, 2),
        (SHOPS + "\ncity,people\nRome,3\n", 6, {"last_line": 4}, 3),
        (SHOPS + "units,shop\n3,Date\n", 5, {"repeated_headers": "keep"}, 5),
        ("2024-01-01,30,1.5\n2024-01-02,25,2.5\n", 1, {"header": False}, 2),
        ("alice,30,1.5\nbob,25,2.5\n", 1, {"header": False}, 2),
        ('"alice","1990"\n"bob","1985"\n', 1, {"header": False}, 2),
        ("Ann,New York\nBo,New York\nCy,Köln\nDi,Köln\nEd,Köln\n", 1, {"header": False}, 5),
        ("Ann,F\nBo,M\nCy,F\nDi,F\nEd,F\n", 1, {"header": False}, 5),
        ("red\nblue\nred\nblue\nred\n", 1, {"header": False}, 5),
        ("Ann,a@x.org\nBo,b@y.org\nCy,ask Bo\nDi,d@x.org\n", 1, {"header": False}, 4),
        ("Ann,AB123\nBo,CD456\nCy,EF789\n", 1, {"header": False}, 3),
        ('Ann,"Jan 5, 2024"\nBo,"Feb 17, 2023"\n', 1, {"header": False}, 2),
        ("Ann,12 Main St\nBo,7 Old Mill Lane\nCy,The Manor\nDi,3 High St\n", 1, {"header": False}, 4),
        ("Ann,M5V 2T6\nBo,K1A 0B1\n", 1, {"header": False}, 2),
        ("Ann,3f2a9c1e-77b0-4c1d\nBo,e81b04aa-9c3f-4e02\n", 1, {"header": False}, 2),
        ("TK-1,north\nTK-2,south\n", 1, {"header": False}, 2),
        ("ash,north,open\nelm,south,open\nfir,north,shut\n", 1, {"header": False}, 3),
        ('id\tt\tn\n1\t"A\t2\n2\tB\t3\n3\t12"\t4\n', 2, {"quote": "none"}, 3),
        ('id,t,n\n1,"A,2\n2,B,3\n3,12",4\n', 2, {"quote": '"'}, 1),
        ("id,t\n" + "1,x\n" * 5000 + '2,"3\\" wide"\n', 5002, {"escape": "backslash"}, 5001),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_question_names_the_line_and_an_option_that_reads_the_file(read, text, line, options, count):
    with pytest.raises(RunError, match=rf"0\.csv, line {line}: .*`{next(iter(options))}"):
        read(text)
    assert len(read(text, **options)[0]) == count


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n--,----\n1,Ann\n2,Bo\n\n(2 rows affected)\n",
        "+----+------+\n| id | name |\n+----+------+\n|  1 | Ann  |\n|  2 | Bo   |\n+----+------+\n",
    ],
)
def test_what_a_database_shell_prints(read, text):
    assert [row[-2:] for row in read(text)[0]] == [(1, "Ann"), (2, "Bo")]


@pytest.mark.parametrize("option", ["chunk_bytes", "split_bytes"])
def test_a_second_table_is_found_wherever_the_file_is_cut(read, option):
    text = "shop,units\n" + "Ash,1\n" * 300 + "\ncity,people\n" + "Rome,3\n" * 300
    for size in range(1790, 1815):
        with pytest.raises(RunError, match="another table"):
            read(text, declared={"shop": "string", "units": "string"}, **{option: size})


def test_names_that_differ_in_spacing_between_files(opened):
    texts = ["Order Total\n5\n", "order_total\n7\n", "orderTotal\n9\n"]
    with pytest.raises(RunError, match="`name_case` to snake"):
        read_records(opened(*texts))
    assert read_records(opened(*texts, name_case="snake")) == [{"order_total": n} for n in (5, 7, 9)]


def test_the_lines_below_the_last_are_counted(read):
    rows, passed_over = read(SHOPS + "x,y,z\n" * 900, chunk_bytes=100, last_line=4)
    assert (rows, passed_over) == (ROWS, {"lines below the table": 900})


@pytest.mark.parametrize("other", ["plain", r"c:\temp"])
def test_backslash_escapes(read, other):
    rows, _ = read(f'id,label\n1,"3\\" wide, \\\\"\n2,{other}\n')
    assert rows == [(1, '3" wide, \\'), (2, other)]
    assert read('id,label\n1,"c:\\"\n')[0] == [(1, "c:\\")]


def test_text_that_is_dressed_as_a_formula_for_excel(read):
    text = 'zip,n\n"=""00123""",1\n"=""7 """"x""""""",2\n"\'=""8""",3\n"=""a""&""b""",4\n'
    assert [row[0] for row in read(text)[0]] == ["00123", '7 "x"', '="8"', '="a"&"b"']
    assert read('="zip",n\n="00123",="5"\n', declared={"zip": "string", "n": "long"})[0] == [("00123", 5)]
    assert read('zip,n\n="123",1\n')[0] == [("123", 1)]
    assert read('zip,n\n="123",1\n', escape_formulas=False)[0] == [('="123"', 1)]


def test_names_that_differ_in_case_between_files(opened):
    texts = ["id,Amount\n1,5\n"] * 40 + ["id,amount\n2,7\n"]
    source = opened(*texts)
    decode = source.decoder(source.infer(full=False), frozenset({("Amount",)}), fast=False)
    with pytest.raises(SchemaMisfitError):
        decode(next(source.chunks(Split(source.files[-1]))))
    with pytest.raises(RunError, match=r"letter case.*`name_case`"):
        source.infer(full=True)
    assert read_records(opened(*texts, name_case="lower"))[-2:] == [
        {"id": 1, "amount": 5},
        {"id": 2, "amount": 7},
    ]
    assert list(read_records(opened(*texts, name_case="keep"))[0]) == ["id", "Amount", "amount"]


def test_a_chunk_of_a_sparse_table_has_a_bounded_number_of_cells(opened):
    names = ",".join(f"c{number}" for number in range(1000))
    source = opened(f"{names}\n1{',' * 999}\n", "c1\n" + "1\n" * 20_000)
    source.infer(full=False)
    assert max(chunk.piece.lines for chunk in source.chunks(Split(source.files[1]))) <= 10_000


def dressed(chance):
    """Some records, and a report of them."""
    delimiter, end = chance.choice([",", ";", "\t", "|", "||", "::", "~|~"]), chance.choice(["\n", "\r\n"])
    shops = ["Ash", "Birch Lane", "Cedar", chance.choice(["Elm", "Total", "Total Wine", "#1 Deli"])]
    header = [["shop", "city", "units", "kg"], *chance.choice([[], [["", "", "[pcs]", "[kg]"]]])]
    top = chance.choice([[], [["Sales by shop"], []], [["# exported today"]]])
    has_subtotals, lines, records = chance.random() < 0.3, [*top, *header], []
    for _ in range(chance.choice([1, 3, 8])):
        group = [
            (
                chance.choice(shops),
                chance.choice(["Rome", "Oslo"]),
                chance.randint(1, 999),
                chance.randint(1, 99),
            )
            for _ in range(chance.choice([3, 60]))
        ]
        records += group
        lines += group
        if has_subtotals:
            lines.append(["Subtotal", "", *(sum(row[place] for row in group) for place in (2, 3))])
        lines += chance.choice([[], [], [[]], [["# checked"]], [[""] * 4], header])
    if chance.random() < 0.5:
        lines.append(
            [
                chance.choice(["Total", "Grand total"]),
                "",
                *(sum(row[place] for row in records) for place in (2, 3)),
            ]
        )
    lines += chance.choice([[], [[], [f"{len(records)} rows selected"]], [["End of report", "", "", ""]]])
    return records, len(lines), "".join(delimiter.join(map(str, line)) + end for line in lines)


def test_a_dressed_table_gives_its_records_or_a_question(read):
    questions = 0
    for seed in range(60):
        chance = random.Random(seed)
        records, lines, text = dressed(chance)
        sizes = {"chunk_bytes": chance.choice([1500, 1 << 20]), "split_bytes": chance.choice([900, 1 << 30])}
        try:
            rows, passed_over = read(text, **sizes)
        except RunError as error:
            assert "`totals_rows`" in str(error), seed
            questions += 1
            rows, passed_over = read(text, totals_rows="skip", **sizes)
        assert rows == records, seed
        assert 1 + len(rows) + sum(passed_over.values()) == lines, seed
    assert questions < 10
