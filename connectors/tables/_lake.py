"""What Delta and Iceberg share: a table is a series of versions, and a version is a set of files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from avpath.arrow.columns import from_mask
from refold.base.redaction import HIDDEN, without_secrets
from refold.errors import RefoldError, RunError
from refold.plugins.component import reveal
from refold.plugins.source import SourceSplit
from refold.relational.batches import Numbers

from ..files.s3 import S3

# What deltalake adds to a cause: a native stack trace, or the rows at fault.
_AFTER_THE_CAUSE = re.compile(r"\n(\s+0: |Preview of invalid data).*", re.DOTALL)

BATCH_ROWS = 16_384
Since = tuple[str, pa.Scalar]  # a column and a value


class Version(ABC):
    """One state of a table. It can be pickled, and then holds no secret."""

    schema: pa.Schema  # as stored
    partition_by: Sequence[str]
    stamp: object

    @abstractmethod
    def splits(self, since: Since | None = None) -> Sequence[SourceSplit]:
        """The oldest first. It may leave out those whose values of a field are all below `since`."""

    @abstractmethod
    def batches(self, split: SourceSplit, columns: Sequence[str]) -> Iterable[pa.RecordBatch]: ...

    def file(self, split: SourceSplit) -> Any:
        """The data file that it reads, which has a `partition`."""
        return split.detail

    @property
    def known_schema(self) -> pa.Schema:
        """Null-typed where the stored type only stands in for one that is not known yet."""
        return self.schema

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "table"}  # the library's


class Lake(ABC):
    """Where a table is, or will be. It can be pickled, and connects on first use."""

    conflicts: ClassVar[tuple[type[Exception], ...]]  # the library's errors for a lost race

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def load(self) -> Version | None:
        """The newest, if there is a table. Refuses a feature that would be misread."""

    @abstractmethod
    def secrets(self) -> Iterable[str]: ...

    def missing(self) -> str:
        """Why `load` found nothing."""
        return "there is no such table"

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except RefoldError:
            raise
        except self.conflicts:
            raise RunError(
                f"cannot write {self}: another writer changed it meanwhile\n"
                "  this run has stored nothing there: run it again"
            ) from None
        except Exception as error:  # both libraries raise plain ones too
            cause = _AFTER_THE_CAUSE.sub("", getattr(error, "strerror", None) or str(error)).strip()
            for secret in filter(None, self.secrets()):
                cause = cause.replace(secret, HIDDEN)
            raise RunError(f"cannot {action} {self}: {without_secrets(cause) or repr(error)}") from None

    def lacks(self, feature: str) -> RunError:
        return RunError(
            f"{self} uses {feature}, which refold does not support\n"
            "  copy the records to a table without it, with the tool that writes this one"
        )


def parquet_file(stream: Any) -> pq.ParquetFile:
    """Read page by page. Spark's 96-bit timestamps hold microseconds, and would overflow as nanoseconds."""
    return pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")


def without_rows(batch: pa.RecordBatch, start: int, rows: Numbers) -> pa.RecordBatch:
    """`rows` are in order, and the batch's first one is `start`."""
    first, last = np.searchsorted(rows, [start, start + len(batch)])
    stays = np.ones(len(batch), np.bool_)
    stays[rows[first:last] - start] = False
    return batch if first == last else batch.filter(from_mask(stays))


def s3_settings(s3: S3) -> dict[str, str]:
    """A connection's settings, revealed, by the names that both libraries build on."""
    settings = {
        "endpoint": s3.endpoint,
        "region": s3.region,
        "access-key-id": s3.access_key,
        "secret-access-key": s3.secret_key,
        "session-token": s3.session_token,
    }
    return {name: reveal(value).strip() for name, value in settings.items() if value}
