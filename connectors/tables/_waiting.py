"""Records on their way into a table wait on disk, so that it is locked, or its version read, only briefly."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from refold.errors import RunError
from refold.plugins.sink import DELETED, Changes, Table, TableOutput

_BATCH_BYTES = 4 << 20  # worth a copy of its own


class Shelf:
    """Batches by their labels. Its file has no name, so a kill leaves nothing behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BATCH_BYTES)  # noqa: SIM115
        self.offsets = defaultdict[Any, list[int]](list)

    def add(self, batches: Sequence[pa.RecordBatch], label: Hashable = None) -> None:
        """As one batch. That is a copy, for a slice would be pickled with all that it was cut from."""
        self.offsets[label].append(self._file.seek(0, 2))
        pickle.dump(pa.concat_batches(batches), self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()

    def batches(self, label: Hashable = None) -> Iterator[pa.RecordBatch]:
        for offset in self.offsets[label]:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class WaitingOutput(TableOutput):
    """Gives the run's records, or a merge's winners that are no deletes, as often as needed."""

    def __init__(self, table: Table) -> None:
        self.table, self.shelf = table, Shelf()
        self.changes: Changes | None = None
        self._held, self._size = list[pa.RecordBatch](), 0

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self.changes is None:
            return self.shelf.batches()
        return (batch.filter(pc.invert(batch[DELETED])).drop_columns(DELETED) for batch in self.changes)

    def write(self, pieces: Iterable[pa.RecordBatch]) -> None:
        for batch in pieces:
            self._held.append(batch)
            self._size += batch.nbytes
            if self._size >= _BATCH_BYTES:
                self._shelve()

    def merge(self, changes: Changes) -> None:
        self.changes = changes

    def finish(self) -> None:
        if self._held:
            self._shelve()

    def close(self) -> None:
        self.shelf.close()

    def _shelve(self) -> None:
        try:
            self.shelf.add(self._held)
        except OSError as error:
            raise RunError(f"cannot keep a temporary file for {self.table}: {error.strerror}") from None
        self._held, self._size = [], 0
