"""Gives the records of any format the keys that the names of their folders hold."""

import datetime as dt
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import astuple, replace

from avpath import types
from avpath.arrow.needs import Needs, prune
from avpath.arrow.printing import scalar_text
from refold.errors import RunError
from refold.files import folder_keys
from refold.files.folder_keys import NULL_VALUE, RECORDED, text_of, unescaped
from refold.files.staging import is_part
from refold.formats.endings import format_of
from refold.plugins.format import (
    Decoded,
    File,
    Inferred,
    InputFormat,
    Joined,
    Reader,
    Screen,
    Split,
    Wrapping,
)

_GUESSES = (pa.int64(), pa.date32(), pa.bool_(), pa.float64())


class KeyedChunk(Struct, frozen=True):
    file: File
    chunk: Any


class KeyedReader(Wrapping[KeyedChunk], Reader[KeyedChunk]):
    """`keys` has the escaped values for each file. A key that the files hold too must agree with them."""

    def __init__(
        self,
        options: InputFormat,
        files: Sequence[File],
        keys: Sequence[Mapping[str, str]],
        declared: pa.Schema | None,
    ) -> None:
        super().__init__(files)
        self._options = options
        self._declared = declared
        self._keys = dict(zip(files, keys, strict=True))
        self._names = list(dict.fromkeys(name for own in keys for name in own))
        self._stored: dict[bool, Inferred] = {}  # what the files hold, by whether that is final

    @cached_property
    def _reader(self) -> Reader[Any]:  # type: ignore[override]
        declared = self._declared
        if declared is not None and (named := set(self._names) & set(declared.names)):
            stored = self._options.open(self.files[:1], None).infer(full=False).schema.names
            has_no_header = len(stored) == len(declared) and not set(stored) & set(declared.names)
            absent = set() if has_no_header else named - set(stored)
            declared = pa.schema([field for field in declared if field.name not in absent], declared.metadata)
        return self._options.open(self.files, declared)

    def infer(self, full: bool) -> Inferred:
        stored = self._reader.infer(full)
        self._stored[stored.final] = stored
        if self._declared is None:
            if not stored.schema.names and not any(
                len(part.batch) for part in self._reader.decoded(stored, True)
            ):
                return stored  # with the keys alone, the pipeline's other fields would be unknown
            return replace(stored, schema=self._with_keys(stored.schema))
        keys = {*self._names} - {*stored.schema.names}
        for field in self._declared:
            if field.name in keys:
                for spelled, file in self._values(field.name).items():
                    _value(spelled, field, file)
        fields = [
            field if field.name in keys else stored.schema.field(field.name) for field in self._declared
        ]
        return replace(stored, schema=pa.schema(fields, stored.schema.metadata))

    def _around(self, reader: Any) -> Self:
        other = super()._around(reader)
        other._stored = {}
        return other

    def splits(self, file: File, size: int) -> list[Split]:
        return self._reader.splits(file, size)

    def chunks(self, split: Split, small: bool = False) -> Iterator[KeyedChunk]:
        return (KeyedChunk(split.file, chunk) for chunk in self._reader.chunks(split, small))

    def screened_chunks(self, split: Split, screen: Screen) -> Iterator[KeyedChunk]:
        schema = prune(screen.inferred.schema, screen.needs)
        of_stored = replace(
            screen,
            inferred=self._stored[screen.inferred.final],
            keeps_any=lambda batch: screen.keeps_any(self._batch(schema, batch, split.file)),
        )
        return (KeyedChunk(split.file, chunk) for chunk in self._reader.screened_chunks(split, of_stored))

    def decoded_size(self, chunk: KeyedChunk) -> int:
        return self._reader.decoded_size(chunk.chunk)

    def joined(self, chunks: Sequence[KeyedChunk]) -> Joined | None:
        first = chunks[0].file
        if any(self._keys[each.file] != self._keys[first] for each in chunks):
            return None
        joined = self._reader.joined([each.chunk for each in chunks])
        return joined and replace(joined, chunk=KeyedChunk(first, joined.chunk))

    def decoder(self, inferred: Inferred, needs: Needs, fast: bool) -> Callable[[KeyedChunk], Decoded]:
        decode = self._reader.decoder(self._stored[inferred.final], needs, fast)
        schema = prune(inferred.schema, needs)

        def with_keys(keyed: KeyedChunk) -> Decoded:
            decoded = decode(keyed.chunk)
            return replace(decoded, batch=self._batch(schema, decoded.batch, keyed.file))

        return with_keys

    def _batch(self, schema: pa.Schema, stored: pa.RecordBatch, file: File) -> pa.RecordBatch:
        columns = [self._column(field, stored, file) for field in schema]
        return pa.RecordBatch.from_arrays(columns, schema=schema) if columns else stored

    def _column(self, field: pa.Field, batch: pa.RecordBatch, file: File) -> pa.Array:
        spelled, index = self._keys[file].get(field.name), batch.schema.get_field_index(field.name)
        if index < 0 or batch.schema.field(index).type != field.type:
            return pa.repeat(_value(spelled, field, file), batch.num_rows)
        column = batch.column(index)
        # refold's own CSV was written from one value, which may be read back in another spelling.
        if spelled is None or (is_part(name := file.name) and format_of(name) in ("csv", "tsv")):
            return column
        texts = scalar_text(column, field).unique().drop_null().to_pylist()
        if (other := next((text for text in texts if not _agrees(text, spelled)), None)) is not None:
            raise RunError(
                f"{file}: its folder says that {field.name} is {text_of(spelled)!r}, "
                f"but a record has {other!r}\n"
                "to read only what the files hold, set `folder_keys: false` on the source"
            )
        if column.null_count and spelled not in (NULL_VALUE, "NULL", ""):
            return pc.fill_null(column, column.drop_null()[0] if texts else _value(spelled, field, file))
        return column

    def _with_keys(self, stored: pa.Schema) -> pa.Schema:
        recorded, fields = folder_keys.recorded_keys(stored), list(stored)
        names = [name for name in recorded if name in self._names]
        for name in dict.fromkeys([*names, *self._names]):
            position, known = astuple(recorded[name]) if name in recorded else (len(fields), None)
            if name not in stored.names:
                fields.insert(position, self._key_field(name, known))
            elif pa.types.is_null(stored.field(name).type):
                fields[[field.name for field in fields].index(name)] = self._key_field(name, known)
        metadata = {key: value for key, value in (stored.metadata or {}).items() if key != RECORDED}
        return pa.schema(fields, metadata or None)

    def _key_field(self, name: str, known: pa.Field | None) -> pa.Field:
        """The type that it was written from, or else one that spells every value just as the folders do."""
        values = self._values(name).keys()
        spelled = [value for value in values if value not in (None, NULL_VALUE)]
        if known is not None:
            with suppress(ValueError, pa.ArrowException):
                if spelled:
                    _parsed(spelled, known.type)
                return known.with_nullable(known.nullable or len(spelled) < len(values))
        for kind in _GUESSES if spelled else ():
            with suppress(pa.ArrowException):
                typed = _parsed(spelled, kind)
                is_finite = not pa.types.is_floating(kind) or not pc.is_finite(typed).false_count
                if is_finite and typed.cast(pa.string()).to_pylist() == list(map(text_of, spelled)):
                    return pa.field(name, kind)
        return pa.field(name, pa.string())

    def _values(self, name: str) -> dict[Any, File]:
        """Each value of the key, with a file that has it."""
        return {self._keys[file].get(name): file for file in self.files}


def _value(spelled: str | None, field: pa.Field, file: File) -> pa.Scalar:
    try:
        if spelled is not None and spelled != NULL_VALUE:
            return _parsed([spelled], field.type)[0]
        if field.nullable:
            return pa.scalar(None, field.type)
    except (ValueError, pa.ArrowException):
        pass
    raise RunError(
        f"{file}: its folder's {field.name}, {spelled}, is not of type {types.describe(field)}\n"
        "declare the field as `string` in the source's `schema`, or set `folder_keys: false`"
    )


def _parsed(spelled: Sequence[str], kind: pa.DataType) -> pa.Array:
    if types.is_bytes(kind):
        return pa.array(map(unescaped, spelled), kind)
    texts = pa.array(map(text_of, spelled), pa.string())
    if pa.types.is_time(kind):
        return pc.binary_join_element_wise("1970-01-01", texts, " ").cast(pa.timestamp(kind.unit)).cast(kind)
    if pa.types.is_timestamp(kind) and kind.tz:
        with suppress(pa.ArrowInvalid):  # with no offset, it is in UTC
            return texts.cast(pa.timestamp(kind.unit)).cast(kind)
    return texts.cast(kind)


def _agrees(text: str, spelled: str) -> bool:
    """Whether a record's value is the folder's, in any spelling."""
    if text == text_of(spelled) or spelled == NULL_VALUE:
        return text == text_of(spelled) or not text  # Hive writes empty text as null
    contents = [text.encode()]
    with suppress(ValueError):
        contents.append(b64decode(text, validate=True))
    return _meaning(text) == _meaning(text_of(spelled)) or any(
        content == unescaped(spelled) or spelled in folder_keys.first_release_spellings(content)
        for content in contents
    )


def _meaning(text: str) -> object:
    with suppress(ValueError):
        moment = dt.datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    with suppress(ArithmeticError):
        return "nan" if Decimal(text).is_nan() else Decimal(text)
    with suppress(ValueError):
        return dt.time.fromisoformat(text)
    return text.lower() if text.lower() in ("true", "false") else text
