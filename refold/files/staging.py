"""The names and the journal that a run leaves in an output, which readers must know as well."""

import hashlib
import os
import re
from typing import Annotated, Literal

import msgspec

from refold.errors import RunError
from refold.formats.endings import format_of
from refold.storage.location import Location

STAGING = ".refold-staging"
SUCCESS = "_SUCCESS"
_PART = re.compile(r"part-([0-9]{6,})\.\w+(\.\w+)?")
_ROLLED_PART = re.compile(r"part-[0-9]{8}T[0-9]{6}Z-[\w-]+(\.\w+){1,2}")
_FOREIGN_PART = re.compile(
    r"(part[-.]([mr]-)?\d[\w-]*|0\d{5}_\d(_copy_\d+)?|data_\d{1,3}|0{4}[0-9a-f]{4}|[0-9a-f]{32}-\d+)"
    r"(\.(c\d{3}|avro|csv|tsv|jsonl?|ndjson|parquet|orc|gz|bz2|zstd?|snappy|lz4|deflate))*"
)
_BOOKKEEPING = re.compile(r"\..+\.crc|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+")
_Key = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]+\Z")]
_PARTITION = re.compile(r"[^=/.][^=/]*=[^/]*")


def staging_folder(output: Location, single_file: bool) -> Location:
    """Where runs keep their work on an output: beside a file, or inside a folder."""
    if not single_file:
        return output / STAGING
    return output.parent / f"{STAGING}-{hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]}"


def is_staging(name: str) -> bool:
    return name.startswith(STAGING)


def part_name(number: int, ending: str) -> str:
    # Six digits: Hadoop and Spark write five, and their files must never pass for ours.
    return f"part-{number:06}{ending}"


def part_number(name: str) -> int | None:
    """None unless refold would give a file this name."""
    part = _PART.fullmatch(name)
    return int(part[1]) if part and format_of(name) else None


def is_foreign_part(name: str) -> bool:
    """Whether it is named as Spark, Hadoop, Hive, pyarrow, Polars, DuckDB or a stream names a part."""
    return part_number(name) is None and bool(_FOREIGN_PART.fullmatch(name))


def is_bookkeeping(name: str) -> bool:
    """Whether it is a checksum, summary or marker that speaks of the parts beside it."""
    return bool(_BOOKKEEPING.fullmatch(name))


def is_partition(name: str) -> bool:
    return bool(_PARTITION.fullmatch(name))


def is_part(relative: str) -> bool:
    """Whether refold would write this path inside an output folder."""
    *folders, name = relative.split("/")
    return part_number(name) is not None and all(map(is_partition, folders))


def is_rolled(relative: str) -> bool:
    """Whether a stream would write this path inside an output folder."""
    *folders, name = relative.split("/")
    return bool(_ROLLED_PART.fullmatch(name)) and all(map(is_partition, folders))


class TornJournalError(RunError):
    """The file is not JSON, as when a kill cut it short."""


class Journal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a commit does to one output."""

    version: Literal[1, 2]
    replace: bool  # whether a file may be replaced; in version 1, a folder's other parts then go too
    files: list[str]  # where the run's staged files go, in their order
    dropped: list[str] = []  # the other files that go
    outputs: list[str] = []  # the staging folders of the whole commit; the first decides it
    key: _Key | None = None  # the same for a run and its retry

    @property
    def is_of_stream(self) -> bool:
        return any(map(is_rolled, self.files[:1]))

    @classmethod
    def read(cls, location: Location) -> "Journal":
        try:
            return msgspec.json.decode(location.read_bytes(), type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            kind = RunError if isinstance(error, msgspec.ValidationError) else TornJournalError
            raise unusable_journal(location, "it is damaged, or from a newer refold", kind) from None


def unusable_journal(location: Location, reason: str, kind: type[RunError] = RunError) -> RunError:
    return kind(
        f"cannot complete the commit in {location}: {reason}\n"
        f"to give that commit up, delete {location.parent} and write the output again"
    )
