import datetime as dt
import sys
import zipfile
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import feather
from xlsxwriter import Workbook

from refold.errors import PipelineError, RunError
from refold.formats import endings
from refold.formats.excel import writer
from refold.planning.json_schema import pipeline_schema
from refold.plugins.format_conformance import FormatConformance
from support.pipelines import json_lines, pipeline_of

DAY, MOMENT = dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4, 5, 678000)


class TestExcel(FormatConformance):
    format = endings.EXCEL


def save(folder, **sheets):
    with Workbook(folder / "in.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for index, cell in enumerate(row):
                    if str(cell).startswith("#"):
                        sheet.write_formula(number, index, "=1/0", None, cell)
                    else:
                        sheet.write(number, index, cell)


def read(folder, more="", name="in.xlsx"):
    return pipeline_of(f"from: {{path: {name}, {more}}}\nto: out.jsonl", folder).preview().after


def write(folder, columns, more=""):
    feather.write_feather(pa.table(columns), folder / "in.arrow")
    pipeline_of(f"from: in.arrow\nto: {{path: out.xlsx, {more}}}", folder).run()


def test_titles_empty_rows_and_totals_are_no_records(tmp_path):
    rows = [
        ["Sales in January"],
        [],
        ["shop", "sold\nitems"],
        ["a", 1],
        [],
        ["b\nc", 2],
        ["d", 4],
        ["Total", 7],
    ]
    save(tmp_path, empty=[], sales=[[None, *row] for row in rows])
    assert read(tmp_path).to_pydict() == {"shop": ["a", "b\nc", "d"], "sold\nitems": [1, 2, 4]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1, 2.0], [1, 2]),
        ([1, 2.5], [1.0, 2.5]),
        ([1e20, 1], [1e20, 1.0]),
        (["007", "12"], ["007", "12"]),
        (["10", "12"], ["10", "12"]),
        (["007", 12], ["007", "12"]),
        (["10", 12], [10, 12]),
        ([1.5, "soon"], ["1.5", "soon"]),
        ([True, 1], ["true", "1"]),
        ([True, None], [True, None]),
        ([DAY, None], [DAY, None]),
        ([DAY, MOMENT], [dt.datetime(2026, 1, 2), MOMENT]),
        ([DAY, "soon"], ["2026-01-02", "soon"]),
        ([dt.time(3, 4), None], [dt.time(3, 4), None]),
    ],
)
def test_a_column_takes_the_type_that_holds_its_cells(tmp_path, cells, values):
    save(tmp_path, sheet=[["id", "value"], *enumerate(cells)])
    assert repr(read(tmp_path)["value"].to_pylist()) == repr(values)


def test_an_error_cell_is_a_bad_record_where_it_is_needed(tmp_path):
    save(tmp_path, sheet=[["id", "share"], [1, 0.5], [], [2, "#DIV/0!"]])
    with pytest.raises(RunError, match=r"(?s)row 4.*\.share.*nulls: \['#DIV/0!'\]"):
        pipeline_of("from: in.xlsx\nto: out.jsonl", tmp_path).run()
    assert read(tmp_path, "nulls: ['#DIV/0!']")["share"].to_pylist() == [0.5, None]
    pipeline_of("from: in.xlsx\nsteps: [{field_selector: {id: .id}}]\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == [{"id": 1}, {"id": 2}]


def test_a_number_can_stand_for_null(tmp_path):
    save(tmp_path, sheet=[["id", "depth"], [1, -999], [2, 0.5]])
    assert read(tmp_path, "nulls: ['-999']")["depth"].to_pylist() == [None, 0.5]


def test_declared_types_apply_to_the_cells(tmp_path):
    save(tmp_path, sheet=[["zip", "price"], [1234, 1.5]])
    expected = [{"zip": "1234", "price": Decimal("1.50")}]
    assert read(tmp_path, "types: {.zip: string, .price: 'decimal(9, 2)'}").to_pylist() == expected
    assert read(tmp_path, "schema: {zip: string, price: 'decimal(9, 2)'}").to_pylist() == expected


def test_one_of_several_sheets_must_be_named(tmp_path):
    save(tmp_path, north=[["a"], [1]], south=[["b"], [2]])
    with pytest.raises(PipelineError, match="set `sheet` to one of 'north', 'south'"):
        read(tmp_path)
    with pytest.raises(PipelineError, match="did you mean south"):
        read(tmp_path, "sheet: sout")
    assert read(tmp_path, "sheet: south").to_pylist() == [{"b": 2}]


def test_what_is_written_is_read_back(tmp_path):
    texts = ["=1+1", "007", "", " a\r\n", "\x01_x0041_", "<r>x</r>", "#N/A", "https://a.test", "é😀"]
    others = [0.1 + 0.2, 999_999_999_999_999, True, DAY, MOMENT, dt.time(23, 59, 59, 999000)]
    columns = {"=text": texts} | {type(value).__name__: [value] * 8 + [None] for value in others}
    write(tmp_path, columns | {"tags": [["a"]] * 9})
    assert read(tmp_path, name="out.xlsx").to_pydict() == columns | {"tags": ['["a"]'] * 9}
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (10**15 + 1, "15 digits"),
        (Decimal("0.1234567890123456"), "15 digits"),
        (float("nan"), "NaN"),
        ("😀" * 16_384, "32,767 characters"),
        (dt.date(1900, 2, 28), "March 1900"),
        (MOMENT.replace(microsecond=1), "milliseconds"),
        (None, "empty row"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_a_cell_would_change_is_refused(tmp_path, value, cause):
    with pytest.raises(RunError, match=cause):
        write(tmp_path, {"value": [value]})
    assert not (tmp_path / "out.xlsx").exists()


def test_more_records_than_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_RECORDS", 2)
    with pytest.raises(RunError, match="max_records_per_file: 2"):
        write(tmp_path, {"n": [1, 2, 3]})
    write(tmp_path, {"n": [1, 2, 3]}, "max_records_per_file: 2")
    assert read(tmp_path, name="out.xlsx")["n"].to_pylist() == [1, 2, 3]


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    save(tmp_path, sheet=[["a"], [1]])
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "sheet" in str(pipeline_schema())
    for attempt in (lambda: read(tmp_path), lambda: write(tmp_path, {"a": [1]})):
        with pytest.raises(PipelineError, match=r"refold\[excel\]"):
            attempt()
