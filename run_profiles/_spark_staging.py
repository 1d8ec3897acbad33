"""What a task writes for an output, and how the driver takes it in.

Each attempt at a task stages under names of its own, which start with the run's. The driver takes in the one
attempt that Spark reports, and the run's end removes the files of all others.
"""

import io
import pickle
from collections.abc import Iterable
from contextlib import closing
from typing import Any, BinaryIO, NamedTuple
from uuid import uuid4

import pyarrow as pa

from refold.errors import RunError
from refold.output.destination import Destination, Part
from refold.output.outputs import StagedFiles, StagedOutput
from refold.output.target import Target, staged_name


class Staging(NamedTuple):
    target: Target
    run: str


class StagedPieces(NamedTuple):
    """Encoded records for the driver to merge into a single file.

    Only their bytes lie in the file `name`. The pickles that give them form travel through Spark,
    so that the driver unpickles nothing that others may have written to.
    """

    name: str
    pickles: list[bytes]


Staged = StagedFiles | StagedPieces


class PieceWriter:
    def __init__(self, target: Target, attempt: str) -> None:
        self._stream = target.create_staged(attempt, 0)
        self._pieces = StagedPieces(staged_name(attempt, 0), [])

    def write(self, parts: Iterable[Part]) -> None:
        form = io.BytesIO()
        _Pickler(form, self._stream).dump(list(parts))
        self._pieces.pickles.append(form.getvalue())

    def hand_over(self) -> StagedPieces:
        self.close()
        return self._pieces

    def close(self) -> None:
        self._stream.close()


def start_attempt(destination: Destination, staging: Staging) -> StagedOutput | PieceWriter:
    target, attempt = staging.target, f"{staging.run}.{uuid4().hex}"
    if not (target.staging / f"{staging.run}.open").stat():
        raise RunError(
            f"cannot write {destination.location}: an executor does not see the run's files there\n"
            "  write to a place that all machines share, such as HDFS"
        )
    return PieceWriter(target, attempt) if target.single_file else StagedOutput(destination, target, attempt)


def take_in(staged: Staged, output: StagedOutput) -> None:
    with output.destination.location.explaining("write"):
        if isinstance(staged, StagedFiles):
            output.adopt(staged)
            return
        location = output.target.staging / staged.name
        with closing(location.connector.read(location.path)) as stream:
            for form in staged.pickles:
                output.write(_Unpickler(form, stream).load())
        output.target.remove([staged.name])


class _Pickler(pickle.Pickler):
    def __init__(self, form: BinaryIO, contents: BinaryIO) -> None:
        super().__init__(form)
        self._contents = contents

    def persistent_id(self, value: Any) -> tuple[bool, int] | None:
        if not isinstance(value, bytes | bytearray | memoryview | pa.Buffer):
            return None
        view = memoryview(value)
        self._contents.write(view)
        return isinstance(value, pa.Buffer), view.nbytes

    def reducer_override(self, value: Any) -> Any:
        # A slice would be pickled with all of its parent's rows.
        return (
            pa.concat_batches([value]).__reduce__() if isinstance(value, pa.RecordBatch) else NotImplemented
        )


class _Unpickler(pickle.Unpickler):
    def __init__(self, form: bytes, contents: BinaryIO) -> None:
        super().__init__(io.BytesIO(form))
        self._contents = contents

    def persistent_load(self, reference: tuple[bool, int]) -> Any:
        is_arrow, size = reference
        if len(data := self._contents.read(size)) < size:
            raise OSError("a file that a task staged is cut short")
        return pa.py_buffer(data) if is_arrow else data
