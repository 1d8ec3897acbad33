"""Rolling outputs. Records wait in the outbox, and leave it once a commit holds them. That commit's key names
them, so a crash neither loses nor repeats a record."""

import hashlib
import itertools
import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from avpath.errors import BadValuesError
from refold.base.durations import seconds
from refold.base.redaction import without_secrets
from refold.commit.retrying import forget, has_committed
from refold.commit.transaction import Transaction
from refold.errors import PipelineError, RefoldError
from refold.execution.bad_records import BadRecord
from refold.execution.rejects_file import as_lines
from refold.formats.memory import json_lines
from refold.pipeline.model import Target
from refold.planning.sources import locate_in
from refold.planning.targets import bind_target
from refold.plugins.sink import Destination
from refold.streams.checkpoint import Checkpoint, Waiting
from refold.streams.live_plan import LivePlan
from refold.streams.log import REJECTS_ENDING

# Its place in the outbox. That of a target is JSON: its node id, its settings, and where the others wrote.
_REJECTS = "rejects"
_ROLL_BYTES = 128 << 20
_KERNEL_RECORDS = 50_000
_PRIVATE = 0o600  # nothing tells who may read a stream's records
_DEFAULTS = Target(path=".")


class RollingFiles:
    """If a transaction that it has joined fails, drop it."""

    def __init__(self, live: LivePlan, checkpoint: Checkpoint) -> None:
        self._live = live
        self._checkpoint = checkpoint
        addresses = list(map(_address, live.files.values()))
        self._places = {
            node_id: json.dumps([node_id, target.model_dump(mode="json", exclude_unset=True), *addresses])
            for node_id, target in live.files.items()
        }
        self._targets = {place: live.files[node_id] for node_id, place in self._places.items()}
        self._waiting = {waiting.place: waiting for waiting in checkpoint.waiting("files")}
        self._end_renames()
        for place in list(self._waiting):  # before more records join those that a stopped commit may hold
            try:
                self._roll(place, only_if_committed=True)
            except RefoldError:
                if not self._is_edited(place):  # else a deploy has left a broken place
                    raise

    def post(self, db: sqlite3.Connection, node_id: str, batch: pa.RecordBatch) -> None:
        self._post(db, self._places[node_id], batch)

    def set_aside(self, db: sqlite3.Connection, bad: Sequence[BadRecord]) -> None:
        if bad:
            self._post_rejects(db, as_lines(bad))

    def seconds_to_roll(self) -> list[float]:
        return [self._time_left(waiting) for waiting in self._waiting.values()]

    def roll(self, everything: bool = False) -> None:
        for waiting in list(self._waiting.values()):
            while waiting.place in self._waiting and (everything or self._time_left(waiting) <= 0):
                try:
                    self._roll(waiting.place)
                except RefoldError as error:
                    if not self._is_hopeless(waiting.place, error):
                        raise
                    self._give_up(waiting.place, without_secrets(str(error)))

    def _post(self, db: sqlite3.Connection, place: str, batch: pa.RecordBatch) -> None:
        self._checkpoint.post(db, "files", place, batch)
        old = self._waiting.get(place, Waiting(place, 0, 0, time.time()))
        self._waiting[place] = Waiting(
            place, old.records + batch.num_rows, old.bytes + batch.nbytes, old.since
        )

    def _post_rejects(self, db: sqlite3.Connection, lines: pa.RecordBatch) -> None:
        if self._live.rejects:
            self._post(db, _REJECTS, lines)
        else:
            text = "".join(lines.column(0).to_pylist()).encode().removesuffix(b"\n")
            self._checkpoint.log.append(db, self._checkpoint.id + REJECTS_ENDING, text, lines.num_rows)

    def _is_edited(self, place: str) -> bool:
        return place not in self._targets and place != _REJECTS

    def _is_hopeless(self, place: str, error: RefoldError) -> bool:
        """Whether a deploy has removed its destination, or made one that its records do not fit."""
        return self._is_edited(place) and (isinstance(error, PipelineError) or not self._successor(place))

    def _time_left(self, waiting: Waiting) -> float:
        target = self._targets.get(waiting.place, _DEFAULTS)
        most = int(target.options.get("max_records_per_file") or waiting.records + 1)
        if self._is_edited(waiting.place) or waiting.bytes >= _ROLL_BYTES or waiting.records >= most:
            return 0
        return waiting.since + seconds(target.roll_every) - time.time()

    def _roll(self, place: str, only_if_committed: bool = False) -> None:
        log, bad = self._checkpoint.log, list[BadRecord]()
        # A deploy may have changed the schema, and a commit has only one.
        _, alike = next(
            itertools.groupby(self._checkpoint.posted("files", place), lambda it: it[1].schema.serialize())
        )
        numbers, batches = zip(*alike, strict=True)
        batch = pa.concat_batches(batches)
        key = hashlib.sha256(
            f"{log.id} {numbers[0]} {numbers[-1]} {self._since(place)}".encode()
        ).hexdigest()[:32]
        destination = self._destination(place, batch.schema, numbers[0], as_posted=only_if_committed)
        is_committed = destination and has_committed(destination, key)
        if only_if_committed and not is_committed:
            return
        if destination and (pieces := _prepared(destination, batch, bad)) and not is_committed:
            with Transaction([], key) as transaction:
                transaction.open(destination, _PRIVATE if place == _REJECTS else None).write(pieces)
                transaction.commit()
        self._clear(place, numbers[-1], bad, None if destination else batch)
        forget([destination], key)

    def _give_up(self, place: str, cause: str) -> None:
        reason = f"it was waiting for a destination that has been edited or removed: {cause}"
        for number, batch in self._checkpoint.posted("files", place):
            self._clear(place, number, _as_bad(batch, "to", [reason] * batch.num_rows))

    def _clear(
        self, place: str, last: int, bad: Sequence[BadRecord], rejects: pa.RecordBatch | None = None
    ) -> None:
        """`rejects` waited for a file that the pipeline no longer has."""
        with self._checkpoint.log.writing() as db:
            self._checkpoint.clear(db, "files", place, last)
            self.set_aside(db, bad)
            self._checkpoint.count(db, written=-len(bad), rejected=len(bad))
            if rejects:
                self._post_rejects(db, rejects)
        self._waiting = {waiting.place: waiting for waiting in self._checkpoint.waiting("files")}

    def _since(self, place: str) -> float:
        """As the log has it, so that a retry finds the same."""
        return next(waiting.since for waiting in self._checkpoint.waiting("files") if waiting.place == place)

    def _destination(self, place: str, schema: pa.Schema, number: int, as_posted: bool) -> Destination | None:
        found: Destination | None = self._live.rejects
        if place != _REJECTS:
            old = Target.model_validate(json.loads(place)[1])
            target = old if as_posted else self._successor(place) or old
            found = bind_target(target, schema, self._live.plan.graph)
        since = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self._since(place)))
        return found and found.rolled(f"{since}-{number:010}-{self._checkpoint.log.id}")

    def _successor(self, place: str) -> Target | None:
        """The target that writes to the same address, or else a new one in its place. Any other one has
        had these records already, or was not meant to."""
        node_id, settings, *addresses = json.loads(place)
        address, in_its_place = _address(Target.model_validate(settings)), self._live.files.get(node_id)
        for target in filter(None, [in_its_place, *self._live.files.values()]):
            if _address(target) == address:
                return target
        return in_its_place if in_its_place and _address(in_its_place) not in addresses else None

    def _end_renames(self) -> None:
        """Release 0.1 committed files by noting their renames in the log."""
        for pair in self._checkpoint.renames():
            staged, final = (locate_in(self._live.plan.graph, url) for url in pair)
            with final.explaining("write"):
                if staged.stat():
                    staged.move_to(final)
        self._checkpoint.clear_renames()


def _address(target: Target) -> list[Any]:
    return [target.path, target.options.get("table")]


def _as_bad(batch: pa.RecordBatch, step: str, reasons: Sequence[str]) -> list[BadRecord]:
    texts = json_lines(pa.Table.from_batches([batch]))
    return [BadRecord("", "record", 0, step, *pair) for pair in zip(reasons, texts, strict=True)]


def _prepared(destination: Destination, batch: pa.RecordBatch, bad: list[BadRecord]) -> Sequence[Any]:
    """The records that it cannot hold go to `bad`."""
    while True:
        try:
            return destination.prepare(batch, batch.num_rows >= _KERNEL_RECORDS)
        except BadValuesError as error:
            bad += _as_bad(batch.take(error.rows), str(destination), error.reasons)
            batch = batch.take(np.delete(np.arange(batch.num_rows), error.rows))
