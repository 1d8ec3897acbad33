"""Records on a terminal. Data is always shown as text, never read as markup or control codes."""

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.table import Table
from rich.text import Text

from avpath.printing import json_text
from refold.execution.preview import Preview
from refold.schemas.tree import field_label, schema_tree

_LONGEST_VALUE = 400


def print_records(table: pa.Table, total: int) -> None:
    shown = Table(*(Text(field_label(name)) for name in table.column_names), box=box.SIMPLE_HEAD)
    for column in shown.columns:
        column.overflow = "fold"
    for row in _cells(table):
        shown.add_row(*row)
    if total > table.num_rows:
        shown.caption = f"{table.num_rows} of {total:,} records; pipe the output, or use --to, for all"
    Console().print(shown)


def print_preview(preview: Preview, rows: int) -> None:
    shown = Table(
        "before", "after", title=Text(preview.title, "bold"), box=box.ROUNDED, show_lines=True, expand=True
    )
    for column in shown.columns:
        column.overflow, column.ratio = "fold", 1
    shown.add_row(Text(schema_tree(preview.before.schema)), Text(schema_tree(preview.after.schema)))
    after = _records(preview.after.slice(0, rows))
    for index, (row, record) in enumerate(zip(preview.made_from, after, strict=False)):
        is_new = row >= 0 and row not in preview.made_from[:index]
        shown.add_row(_records(preview.before.slice(row, 1))[0] if is_new else "", record)
    for record in [] if after else _records(preview.before.slice(0, rows)):
        shown.add_row(record, Text("(left out)", "dim"))
    sample = " (a sample)" if preview.is_sample else ""
    shown.caption = f"{preview.before.num_rows:,} records in{sample}, {preview.after.num_rows:,} out"
    console = Console()
    console.print(shown)
    for bad in preview.bad_records[:rows]:
        console.print(Text(f"bad record: {bad}", "yellow"))


def _records(table: pa.Table) -> list[Text]:
    names = [Text(f"{field_label(name)}: ", "bold") for name in table.column_names]
    return [Text("\n").join(map(Text.__add__, names, row)) for row in _cells(table)]


def _cells(table: pa.Table) -> list[list[Text]]:
    highlight = JSONHighlighter()
    columns = [
        [
            highlight(_shortened(text or "null"))
            for chunk in column.chunks
            for text in json_text(chunk, field).to_pylist()
        ]
        for column, field in zip(table.columns, table.schema, strict=True)
    ]
    return [[column[row] for column in columns] for row in range(table.num_rows)]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
