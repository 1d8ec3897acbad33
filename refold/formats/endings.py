"""The formats by name, and what a file's ending says about it."""

import posixpath
import re
from functools import cache

from refold.errors import mistake
from refold.plugins import registry
from refold.plugins.format import Format, InputFormat, OutputFormat

COMPRESSION_ENDINGS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bzip2", ".gzip": "gzip", ".zstd": "zstd"}
_COMPRESSION_MARKS = {"gzip": rb"\x1f\x8b\x08", "zstd": rb"\x28\xb5\x2f\xfd", "bzip2": rb"BZh[1-9]1AY&SY"}
_IPC = "refold.formats.arrow_ipc"


def _built_in(package: str, prefix: str, mark: bytes | None = None, expansion: int = 1) -> Format:
    home = f"refold.formats.{package}"
    return Format(f"{home}.reader:{prefix}Input", f"{home}.writer:{prefix}Output", mark, expansion)


ARROW = Format(f"{_IPC}:IpcInput", f"{_IPC}:IpcOutput", rb"ARROW1", expansion=2)
ARROW_STREAM = Format(f"{_IPC}:IpcInput", f"{_IPC}:IpcStreamOutput", expansion=2)
AVRO = _built_in("avro", "Avro", rb"Obj\x01", expansion=4)
CSV = _built_in("csv", "Csv")
EXCEL = _built_in("excel", "Excel")
JSON = _built_in("json", "Json")
JSON_LINES = _built_in("json", "JsonLines", rb'(\xef\xbb\xbf)?\s*((\[\s*)?\{\s*["}]|\[\s*\]\s*$)')
ORC = Format("refold.formats.orc:OrcInput", "refold.formats.orc:OrcOutput", rb"ORC(?![ -~]{8})", expansion=4)
OTHER_WORKBOOK = Format(EXCEL.reads)  # these are not written
PARQUET = _built_in("parquet", "Parquet", rb"PAR1", expansion=4)
TSV = _built_in("csv", "Tsv")
XML = Format("refold.formats.xml.reader:XmlInput", mark=rb"(\xef\xbb\xbf)?<\?xml\s")


def compression_of(name: str) -> str:
    return COMPRESSION_ENDINGS.get(posixpath.splitext(name.lower())[1], "none")


def compression_marked(first_bytes: bytes) -> str:
    return next((name for name, mark in _COMPRESSION_MARKS.items() if re.match(mark, first_bytes)), "none")


def name_parts(name: str) -> tuple[str, str]:
    """`out` and `.csv.gz`."""
    stem, ending = posixpath.splitext(name)
    if ending.lower() in COMPRESSION_ENDINGS:
        stem, format_ending = posixpath.splitext(stem)
        ending = format_ending + ending
    return stem, ending


def ending_of(name: str) -> str:
    """The ending before that of any compression."""
    stem, ending = posixpath.splitext(name.lower())
    return posixpath.splitext(stem)[1] if ending in COMPRESSION_ENDINGS else ending


def format_of(name: str) -> str | None:
    return _formats_by_ending().get(ending_of(name))


@cache
def _formats_by_ending() -> dict[str, str]:
    points = registry.installed("formats")
    names = {points[name].value: name for name in registry.names("formats")}
    return {end: names.get(point.value, end) for end, point in points.items() if end.startswith(".")}


def format_named(name: str) -> Format:
    found: Format = registry.load("formats", name)
    return found


def input_format(name: str) -> type[InputFormat]:
    return format_named(name).input


def output_format(name: str) -> type[OutputFormat]:
    if (model := format_named(name).output) is None:
        raise mistake(f"refold can read {name}, but not write it", "path")
    return model


def input_formats() -> dict[str, type[InputFormat]]:
    return {name: format.input for name, format in registry.models("formats").items()}


def output_formats() -> dict[str, type[OutputFormat]]:
    return {name: format.output for name, format in registry.models("formats").items() if format.writes}
