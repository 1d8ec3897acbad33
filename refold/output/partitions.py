"""Sorts records into `name=value` folders, whose names are safe on any file system."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote_to_bytes

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_READ_AS_NULL = (NULL_VALUE.lower(), "null")
_MAX_LENGTH = 120  # of a name or a value, so that both fit the usual 255 bytes


def partition(batch: pa.RecordBatch, names: Sequence[str]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each folder, with the rows that belong in it, in their order."""
    columns = [pc.dictionary_encode(batch.column(name), null_encoding="encode") for name in names]
    codes = np.stack([column.indices.to_numpy() for column in columns])
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
    folders = [_folder_names(name, column.dictionary) for name, column in zip(names, columns, strict=True)]
    for rows in np.split(order, starts):
        yield "/".join(level[code] for level, code in zip(folders, codes[:, rows[0]], strict=True)), rows


class CaseGuard:
    """Keeps apart folders that differ only in letter case, which macOS and Windows take for one."""

    def __init__(self, existing: Iterable[str]) -> None:
        self._spellings: dict[str, str] = {}
        for folder in existing:
            self.distinct(folder)

    def distinct(self, folder: str) -> str:
        """`folder`, with a value written wholly in `%XX` if another spelling came first."""
        path = ""
        for level in filter(None, folder.split("/")):
            if self._spellings.setdefault((path + level).lower(), level) != level:
                name, _, value = level.partition("=")
                level = f"{name}={_shortened(_percents(unquote_to_bytes(value)))}"
            path += level + "/"
        return path.rstrip("/")


def _folder_names(name: str, values: pa.Array) -> list[str]:
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit))  # it is in UTC, and needs no zone database
    if not pa.types.is_binary(values.type) and not pa.types.is_fixed_size_binary(values.type):
        values = values.cast(pa.string())
    prefix = _escaped(name) or "%00"
    return [f"{prefix}={NULL_VALUE if value is None else _escaped(value)}" for value in values.to_pylist()]


def _escaped(value: str | bytes) -> str:
    text = re.sub(r"^\.|\.$", "%2E", quote(value, safe=""))
    if text.lower() in _READ_AS_NULL:
        text = _percents(text[0].encode()) + text[1:]
    return _shortened(text)


def _percents(text: bytes) -> str:
    return "".join(f"%{byte:02X}" for byte in text)


def _shortened(text: str) -> str:
    """An escaped value never holds `+`, so a shortened one equals no other."""
    if len(text) <= _MAX_LENGTH:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    characters = re.findall(r"%..(?:%[89AB].){0,3}|.", text[: _MAX_LENGTH - len(digest) - 1])
    return f"{''.join(characters[:-3])}+{digest}"  # without the last few, which the cut may have split
