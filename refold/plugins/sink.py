"""What a sink implements. Its entry point, in `refold.sinks`, is named by a URL scheme, format or ending.

Every output of a run is staged before any commits. Then each table commits in a transaction of its own, and
the files last. A table notes the run's key in that transaction, so a retry knows what is left to do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BeforeValidator, ConfigDict, Field

from refold.plugins.binding import ExpressionText
from refold.plugins.component import Component, one_or_list
from refold.plugins.endpoint import Context, Endpoint

DELETED = "_refold_deleted"


class AlreadyCommittedError(Exception):
    """A run with the same key was stopped after its commit was decided. It names an output."""


class Verdict(ABC):
    """What a merge does to the stored rows that it was shown. Each method can be called many times."""

    is_replaced: NDArray[np.bool_]  # for each of those rows: whether it goes

    @abstractmethod
    def replaced(self) -> Iterator[pa.RecordBatch]:
        """The stored rows that go, with all the columns that they were shown with."""

    @abstractmethod
    def kept(self) -> Iterator[pa.RecordBatch]:
        """The other stored rows."""

    @abstractmethod
    def added(self) -> Iterator[pa.RecordBatch]:
        """The records to add, in the destination's schema: the winners that are neither stale nor deletes."""


class Changes(ABC):
    """The winners of a run that merges: one record for each key, and no key is null."""

    schema: pa.Schema  # the destination's, and then the boolean `DELETED`
    rows: int
    reads: Sequence[str]  # the top-level fields that `key` and `order` read
    key_columns: Sequence[str]  # fields that are equal exactly when the keys are; empty if there are none
    order_column: str | None  # the order, if it is a top-level integer, decimal, date or timestamp
    # Whether those columns say it all, so that a sink may finish without `against`. A winner then replaces or
    # deletes the rows of its key, unless one has a greater order. A null order is less than any other.
    is_plain: bool

    @abstractmethod
    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """Batches of `schema`, as often as needed."""

    @abstractmethod
    def against(self, stored: Iterable[pa.RecordBatch]) -> Verdict:
        """Compares the winners with stored rows, which it reads once. Call it inside the transaction.

        The batches have one schema: those of `reads` that the table has, in their stored types, and any other
        columns, such as a row id. Rows that equal no winner in `key_columns` may be left out.
        """


class Output(ABC):
    """Records on their way to a destination, where nobody sees them yet."""

    @abstractmethod
    def write(self, pieces: Iterable[Any]) -> None:
        """Takes what `prepare` gave, in the records' order, from one thread at a time."""

    def finish(self) -> None:  # noqa: B027
        """No more records will come. Whatever can fail should fail here, before any output commits."""

    @abstractmethod
    def close(self) -> None:
        """Always the last call. It aborts what is not committed, and does not raise."""

    def shares(self) -> "Callable[[Any], Share] | None":
        """A picklable function from the destination to a share. Without one, pieces travel to `write`."""
        return None

    def adopt(self, staged: Any) -> None:
        """Takes what a share has handed over as the next records."""
        raise NotImplementedError


class Share(Output):
    """What one attempt at a task stages. Only one attempt is adopted."""

    @abstractmethod
    def hand_over(self) -> Any:
        """Finishes, and gives something picklable for `adopt`."""


class TableOutput(Output):
    def merge(self, changes: Changes) -> None:
        """With `mode: merge`, it is called once in place of `write`. `changes` lasts until `close`.

        Every record in it that is no delete has passed `prepare`.
        """
        raise NotImplementedError

    @abstractmethod
    def commit(self, key: str | None) -> None:
        """Makes the records visible and notes `key`, if there is one: both or neither.

        Outputs of one run commit one after another, so hold no lock before this that another would wait for.
        """


class Destination(ABC):
    """A sink bound to a schema: a `Table`, or refold's own files. Each process binds its own."""

    @abstractmethod
    def __str__(self) -> str:
        """Its name in messages, without secrets. Equal names are one place."""

    def prepare(self, batch: pa.RecordBatch, fast: bool) -> Sequence[Any]:
        """Picklable pieces for `write`. Thread-safe. Raises `BadValuesError` for rows that it cannot hold."""
        return [batch] if batch.num_rows else []

    def members(self) -> "Sequence[Destination]":
        """The places that it writes: more than itself only with `normalize`."""
        return [self]

    def rolled(self, name: str) -> "Destination":
        """Where a stream's next commit goes. `name` is that commit's own, for a place that names files."""
        return self


class Table(Destination):
    """A destination with transactions, which may write sibling tables in them. Failures are `RunError`s."""

    def __init__(self, sink: "Sink", schema: pa.Schema) -> None:
        self.mode = sink.mode
        self.schema = schema

    @property
    def takes_repeats(self) -> bool:
        """Whether writing the same records again changes nothing, so that a retry need not pass over it."""
        return self.mode in ("overwrite", "overwrite_partitions", "merge")

    @abstractmethod
    def stored_schema(self) -> pa.Schema | None:
        """None if there is no such table. New records may drift from it as far as in a folder."""

    @abstractmethod
    def has_records(self) -> bool:
        """Asked of a table that exists: without a `mode`, a run drops none."""

    @abstractmethod
    def stage(self) -> TableOutput: ...

    def stage_with(self, children: "Sequence[Table]") -> Sequence[TableOutput]:
        """For `normalize`: its own output, then theirs. They commit in that order, and may do so as one."""
        return [table.stage() for table in (self, *children)]

    def names_beside(self) -> Iterable[str]:
        """For a sink with a `table` setting: the stored tables of the same schema, spelled as that is."""
        return ()

    @abstractmethod
    def has_committed(self, key: str) -> bool:
        """Whether a commit has noted `key` for this table, and it is not forgotten. The table exists."""

    @abstractmethod
    def forget(self, key: str) -> None:
        """The run has ended, so an equal one is no retry. The key, or the table, may be unknown."""


class MergeKeys(Component):
    """The settings of `mode: merge`. The core evaluates them."""

    key: Annotated[list[ExpressionText], BeforeValidator(one_or_list)] = Field(
        default=[], description="For `merge`: what tells records apart. One expression or several."
    )
    order: ExpressionText | None = Field(
        default=None,
        description="For `merge`: the record with the greatest value wins. By default, the last.",
    )
    delete: ExpressionText | None = Field(
        default=None, description="For `merge`: a winner for which this holds removes its key."
    )


def _list_modes(schema: dict[str, Any], sink: Any) -> None:
    about = Sink.model_fields["mode"].description
    schema["properties"]["mode"] = {"type": "string", "enum": list(sink.modes), "description": about}


class Sink(MergeKeys, Endpoint):
    """A destination's settings."""

    model_config = ConfigDict(json_schema_extra=_list_modes)

    modes: ClassVar[Collection[str]] = ("overwrite", "append")
    # What it holds, at any depth: names such as `long`, `decimal`, `record`, `array`, `map` and `union`.
    types: ClassVar[Collection[str] | None] = None  # all
    merges_children: ClassVar[bool] = False  # whether the outputs of `Table.stage_with` commit as one

    mode: str | None = Field(default=None, description="What becomes of the stored records.")

    @abstractmethod
    def bind(self, context: Context, schema: pa.Schema) -> Destination:
        """Connects to nothing. `schema` is empty where only the keys of earlier runs are asked for."""

    def place(self, context: Context) -> Destination:
        """Where the records go, which is known before their schema is. It is given none."""
        return self.bind(context, pa.schema([]))

    def check_siblings(self) -> None:
        """Raises `PipelineError` if its settings do not go with `normalize`."""

    def sibling(self, suffix: str) -> Self:
        """For a child table of `normalize`. It has no partitions."""
        name = "table" if getattr(self, "table", None) else "path"
        unpartitioned: dict[str, Any] = {"partition_by": []} if getattr(self, "partition_by", None) else {}
        return self.model_copy(update={name: getattr(self, name).rstrip("/") + suffix, **unpartitioned})
