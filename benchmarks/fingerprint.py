"""Prints a digest of each output, the same for equal records in any format: `fingerprint.py FILE...`.

It uses none of the programs that are compared. Order is left out, since ClickHouse does not keep it.
"""

import csv
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import fastavro
import msgspec
import pyarrow.parquet as pq


def records(path: str) -> Iterator[dict[str, Any]]:
    if path.endswith(".parquet"):
        for batch in pq.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
    elif path.endswith(".csv"):
        with open(path, newline="") as text:
            for row in csv.DictReader(text):
                yield {name: _cell(cell) for name, cell in row.items()}
    else:
        with open(path, "rb") as stream:
            yield from fastavro.reader(stream) if path.endswith(".avro") else map(msgspec.json.decode, stream)


def _cell(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return None if text in ("", r"\N") else text


def _plain(value: Any) -> Any:
    """Programs differ in whether a whole float has its `.0`, and whether a CSV's `True` stays text."""
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_plain, value))
    if value in ("True", "False"):
        return value == "True"
    return int(value) if type(value) is float and value.is_integer() else value


def fingerprint(path: str) -> str:
    encode = msgspec.json.Encoder(order="sorted", decimal_format="number").encode
    count = total = 0
    for record in records(path):
        count += 1
        total += zlib.crc32(encode([_plain(value) for value in record.values()]))
    return f"{count}:{total}"


if __name__ == "__main__":
    print(*map(fingerprint, sys.argv[1:]))
