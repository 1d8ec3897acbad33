"""XML input."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated
from xml.etree.ElementTree import Element, tostring

import numpy as np
import pyarrow as pa
from msgspec import Struct
from pydantic import BeforeValidator, Field, field_validator

from avpath import types
from avpath.arrow.columns import record_batch
from avpath.arrow.needs import Needs, prune
from refold.errors import RunError
from refold.formats.text import TextInput
from refold.formats.xml.columns import Builder, NameClashError, Shape
from refold.formats.xml.elements import GAP, Records
from refold.formats.xml.items import Items
from refold.plugins.component import one_or_list
from refold.plugins.format import Decoded, File, Inferred, Reader, SchemaMisfitError, Split, Unreadable
from refold.schemas.conforming import conformer
from refold.schemas.partial import ELEMENTS, Typed, with_changed

_CHUNK_BYTES, _CHUNK_RECORDS = 1 << 20, 2048
_STEP = r'\.(?:([\w-]+)|"([^"]+)")(?:\[\*\])?'


class XmlInput(TextInput):
    """XML. An element's attributes and children are its fields, by their local names."""

    records: str | None = Field(
        default=None,
        description="The path of the elements that are records, such as `.catalog.book`. "
        "By default the root's children, if they have one name.",
    )
    arrays: Annotated[list[str], BeforeValidator(one_or_list)] = Field(
        default=[], description="The names of the elements that are arrays even where none comes twice."
    )

    @field_validator("records")
    @classmethod
    def _plain_path(cls, path: str | None) -> str | None:
        if path is not None and not re.fullmatch(rf"(?:{_STEP})+\??", path):
            raise ValueError("`records` is a path of element names with no prefixes, such as .catalog.book")
        return path

    def open(self, files: Sequence[File], declared: pa.Schema | None) -> "XmlReader":
        return XmlReader(files, self, declared)


class _Chunk(Struct, frozen=True):
    records: list[Element]
    size: int
    is_sample: bool  # whether it is the first of the first file


class XmlReader(Reader[_Chunk]):
    def __init__(self, files: Sequence[File], options: XmlInput, declared: pa.Schema | None) -> None:
        super().__init__(files)
        self._options, self._declared = options, declared
        self._typed: Sequence[Typed] = ()

    def with_types(self, declared: Sequence[Typed]) -> "XmlReader":
        reader = copy.copy(self)
        reader._typed = declared
        return reader

    def infer(self, full: bool) -> Inferred:
        if self._declared is not None:
            return Inferred(self._declared, final=True)
        clashes: set[tuple[str, ...]] = set()
        while True:
            with suppress(NameClashError):
                return self._surveyed(Shape(clashes), full)

    def _surveyed(self, shape: Shape, full: bool) -> Inferred:
        chunks = ((file, chunk) for file in self.files for chunk in self.chunks(Split(file)))
        # One small file among several is no sample: they are all scanned.
        for file, chunk in islice(chunks, None if full or len(self.files) > 1 else 1):
            try:
                shape.add(Items.of(chunk.records))
            except ValueError as error:
                raise RunError(f"{file}: {error}") from None
        starred = (
            each.steps[i - 1] for each in self._typed for i, s in enumerate(each.steps) if s == ELEMENTS
        )
        schema = types.root_schema(shape.field("", {*self._options.arrays, *map(str, starred)}))
        return Inferred(with_changed(schema, self._typed, lambda _, new: new), next(chunks, None) is None)

    def chunks(self, split: Split, small: bool = False) -> Iterator[_Chunk]:
        file, options, path = split.file, self._options, self._options.records or ""
        names = [bare or quoted for bare, quoted in re.findall(_STEP, path)]
        encoding = "utf-8" if "encoding" in options.model_fields_set else None  # else as the file declares
        records, size, is_first = list[Element](), 0, True
        with options.open_text(file) as text:
            for found, more in Records(file, names, path.endswith("?"), encoding).blocks(text):
                records, size = records + found, size + more
                if records and (not more or size >= _CHUNK_BYTES or len(records) >= _CHUNK_RECORDS):
                    yield _Chunk(records, size if options.is_plain(file) else 0, is_first)
                    records, size, is_first = [], 0, False

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[_Chunk], Decoded]:
        schema = prune(inferred.schema, needs)
        read = schema if self._declared is None else inferred.schema
        root, whole, conform = (
            types.root_field(read),
            types.root_field(inferred.schema),
            conformer(read, schema),
        )

        def decode(chunk: _Chunk) -> Decoded:
            if not (inferred.final or chunk.is_sample):
                raise SchemaMisfitError("the records lie past the sample")
            builder, rows = Builder(checks_all=self._declared is not None), np.arange(len(chunk.records))
            values = builder.column(Items.of(chunk.records), rows, root, whole, "")
            bad = [Unreadable(row, why, _text(chunk.records[row])) for row, why in builder.reasons.items()]
            kept = np.delete(rows, list(builder.reasons))
            batch = record_batch(read, (values.take(kept) if bad else values).flatten(), len(kept))
            return Decoded(conform(batch), len(rows), kept, sorted(bad), size=chunk.size)

        return decode


def _text(record: Element) -> str:
    def usual(name: str) -> str:
        return "{{{}}}{}".format(*name.split(GAP)) if GAP in name else name

    record = copy.deepcopy(record)
    record.tail = None
    for element in record.iter():
        element.tag, element.attrib = usual(element.tag), {usual(key): text for key, text in element.items()}
    return tostring(record, "unicode")
