"""Records kept for reading again: in memory while they are few, then on disk."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from refold.plugins.processor import Records


class RecordSpool:
    """Append, `close`, read as often as needed, `discard`. One thread appends; any number may read."""

    def __init__(self, schema: pa.Schema, memory: int, folder: Path) -> None:
        self.schema = schema
        self.rows = 0
        self.nbytes = 0
        self._room = memory
        self._folder = folder
        self._held: list[Records] = []
        self._buffers: set[int] = set()
        self._file: _SpillFile | None = None

    def append(self, records: Records) -> None:
        if not records.batch.num_rows:
            return
        self.rows += records.batch.num_rows
        self.nbytes += records.batch.nbytes + records.origins.nbytes
        self._held.append(records)
        if self._file is None:
            self._room -= self._newly_pinned(records)
            if self._room >= 0:
                return
            self._file = _SpillFile(self.schema, self._folder)
        for held in self._held:
            self._file.write(held)
        self._held.clear()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def discard(self) -> None:
        """Frees the memory and the disk space."""
        self._held = []
        if self._file:
            self._file.remove()
            self._file = None

    def __iter__(self) -> Iterator[Records]:
        return self._file.read() if self._file else iter(self._held)

    def _newly_pinned(self, records: Records) -> int:
        """A slice keeps all of its parent's memory alive, and its siblings share that."""
        buffers = (buffer for column in records.batch.columns for buffer in column.buffers() if buffer)
        sizes = {buffer.address: buffer.size for buffer in buffers if buffer.address not in self._buffers}
        self._buffers.update(sizes)
        return int(sum(sizes.values()) + records.origins.nbytes)


class _SpillFile:
    """An Arrow stream, read without a memory map: mapped pages would count as the process's memory."""

    def __init__(self, schema: pa.Schema, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{uuid4().hex}.arrows"
        self._schema = schema
        # A struct with the origins beside it: no name of the user's can clash with theirs.
        self._stored = pa.schema([("rows", pa.struct(list(schema))), ("origins", pa.int64())])
        self._sink = pa.OSFile(str(self._path), "wb")
        self._writer = pa.ipc.new_stream(self._sink, self._stored)

    def write(self, records: Records) -> None:
        columns = [records.batch.to_struct_array(), pa.array(records.origins, pa.int64())]
        self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._stored))

    def close(self) -> None:
        if not self._sink.closed:
            self._writer.close()
            self._sink.close()

    def remove(self) -> None:
        self._sink.close()
        self._path.unlink(missing_ok=True)

    def read(self) -> Iterator[Records]:
        with pa.OSFile(str(self._path)) as source:
            for stored in pa.ipc.open_stream(source):
                batch = pa.RecordBatch.from_struct_array(stored.column(0))
                # The origins are copied, since a view would keep the whole batch in memory.
                origins = stored.column(1).to_numpy().copy()
                yield Records(batch.replace_schema_metadata(self._schema.metadata), origins)
