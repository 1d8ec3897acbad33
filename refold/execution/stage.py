"""A stage: a source or a whole step, fused with every row step that its records then pass through."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from msgspec import Struct

from avpath.arrow.columns import offsets_of
from avpath.arrow.room import NoRoomError, bounded
from avpath.errors import BadValuesError, PathError
from refold.errors import RunError
from refold.execution.outcome import POSITION_BITS, ChunkRead, Outcome, Reject, UntracedError
from refold.execution.whereabouts import Whereabouts, record_count, record_numbers
from refold.formats.memory import json_lines
from refold.planning.context import RECORD_NUMBER
from refold.planning.graph import Node, RoutedNode, StepNode
from refold.planning.plan import Plan
from refold.planning.pushdown import screen_of
from refold.plugins.format import Decoded
from refold.plugins.processor import BreachError, Records, RepeatedRows, Rows, RowStep, WholeStep
from refold.plugins.source import FAST_LANE_BYTES, SourceSplit
from refold.relational.batches import BATCH_BYTES, Numbers

Result = TypeVar("Result")
Steps = Mapping[str, RowStep | WholeStep]

_LOAD_BYTES = 4 << 20
_LOAD_CHUNKS = 32
_MOST_MADE = 2_000_000  # numbers that `range` may give for one batch


class Undecoded(Struct, frozen=True):
    number: int  # unique in the run
    input_index: int
    chunk: Any
    decoded: Decoded | None = None  # where records are numbered: a chunk's numbers wait for those before it
    records_before: int = 0


class Work(Struct, frozen=True):
    """All that decides what a stage does, so that any thread or machine can do it. It can be pickled."""

    plan: Plan
    taps: Collection[str] = ()  # the nodes whose records are handed back as they are
    fast: bool = False  # whether to start in the fast lane
    keeps_rejects: bool = False

    def numbers_records(self, source_id: str) -> bool:
        return RECORD_NUMBER in self.plan.context_used.get(source_id, ())

    def stages(self) -> list["Stage"]:
        return [
            Stage(self, node_id)
            for node_id in self.plan.graph.nodes
            if self.plan.stage_head(node_id) == node_id
        ]

    def wants_no_more(self, node_id: str, is_full: Callable[[str, int], bool]) -> bool:
        """Whether every way on from the node ends at a step, such as `limit`, that has all that it uses."""
        consumers = self.plan.consumers[node_id]
        if node_id in self.taps or not consumers:
            return False
        return all(
            is_full(node.id, side)
            if isinstance(self.plan.steps.get(node.id), WholeStep)
            else self.wants_no_more(node.id, is_full)
            for node, side in consumers
        )


class Stage:
    """`read` and `process` may be called on many threads at once. Call them through `outcomes_of`."""

    def __init__(self, work: Work, head: str) -> None:
        self.work = work
        self.plan = work.plan
        self.head = head
        self._steps_for = lru_cache(maxsize=64)(self._bind_to_file)
        self._decoder = lru_cache(self._make_decoder)
        self._bytes_seen = 0

    def is_fast(self, new_bytes: int = 0) -> bool:
        """A small file may decode, or be multiplied, into much work. The lanes give the same result."""
        self._bytes_seen += new_bytes
        return self.work.fast or self._bytes_seen >= 4 * FAST_LANE_BYTES

    def loads(self, splits: Iterable[SourceSplit], numbers: Iterator[int]) -> Iterator[list[Undecoded]]:
        """The chunks of a source's splits, for `read`. Those of small files go together, as one batch."""
        reader = self.plan.sources[self.head].reader
        load: list[Undecoded] = []
        size, counted = 0, dict[int, int]()
        needs = self.plan.needs[self.head]
        screen = None if self.head in self.work.taps else screen_of(self.plan, self.head)
        self._decoder(self.is_fast())  # first, as a reader may cut its chunks by what is decoded
        for split in splits:
            own = reader.inputs[split.input_index]
            if load and reader.inputs[load[0].input_index].parameters != own.parameters:
                yield load
                load, size = [], 0
            for chunk in reader.screened_chunks(split, screen) if screen else reader.chunks(split, needs):
                decoded = self._decode(chunk) if self.work.numbers_records(self.head) else None
                before = counted.get(split.input_index, split.records_before)
                counted[split.input_index] = before + (record_count(decoded) if decoded else 0)
                load.append(Undecoded(next(numbers), split.input_index, chunk, decoded, before))
                size += max(own.size, reader.decoded_size(chunk))
                if size >= _LOAD_BYTES or len(load) == _LOAD_CHUNKS:
                    yield load
                    load, size = [], 0
        if load:
            yield load

    def count(self, split: SourceSplit) -> int:
        chunks = self.plan.sources[self.head].reader.chunks(split, self.plan.needs[self.head])
        return sum(record_count(self._decode(chunk)) for chunk in chunks)

    def read(self, load: Sequence[Undecoded]) -> Outcome:
        """Decodes and processes chunks of a source."""
        started, outcome = time.perf_counter(), Outcome()
        records = self._decoded_as_one(load, outcome) if load[1:] else self._decoded(load[0], outcome)
        if records is None:
            batches, origins = zip(*(self._decoded(undecoded, outcome) for undecoded in load), strict=True)
            records = Records(pa.concat_batches(batches), np.concatenate(origins))
        outcome.counts[self.head].seconds = time.perf_counter() - started
        parameters = self.plan.sources[self.head].reader.inputs[load[0].input_index].parameters
        steps = self._steps_for(tuple(parameters.items())) if parameters else self.plan.steps
        whereabouts = self._whereabouts(load, records) if self.head in self.plan.context_used else None
        _Passage(self, steps, outcome, whereabouts).leave(self.head, records)
        return outcome

    def _whereabouts(self, load: Sequence[Undecoded], records: Records) -> Whereabouts:
        inputs = self.plan.sources[self.head].reader.inputs
        numbers = [record_numbers(each.decoded, each.records_before) for each in load if each.decoded]
        return Whereabouts(
            self.plan.graph.folder,
            [each.number for each in load],
            [inputs[each.input_index] for each in load],
            records.origins,
            np.concatenate([np.zeros(0, np.int64), *numbers]),
        )

    def process(self, records: Records) -> Outcome:
        """Processes records that the stage's head has given."""
        outcome = Outcome()
        _Passage(self, self.plan.steps, outcome).leave(self.head, records)
        return outcome

    def _decoded(self, undecoded: Undecoded, outcome: Outcome) -> Records:
        number, decoded = undecoded.number, undecoded.decoded or self._decode(undecoded.chunk)
        outcome.chunks.append(
            ChunkRead(number, self.head, undecoded.input_index, decoded.span, decoded.unit, decoded.size)
        )
        first = number << POSITION_BITS
        for bad in decoded.unreadable:
            outcome.rejects.append(Reject(first + bad.position, "read", bad.reason, json.dumps(bad.text)))
        outcome.counts[self.head].rejected += len(decoded.unreadable)
        if decoded.screened:
            outcome.counts[self.head].records += decoded.screened
            outcome.counts[self.plan.consumers[self.head][0][0].id].filtered += decoded.screened
        outcome.passed_over.update(decoded.passed_over)
        return Records(decoded.batch, decoded.places + first)

    def _decoded_as_one(self, load: Sequence[Undecoded], outcome: Outcome) -> Records | None:
        """None if any record is bad: only its own chunk can say where."""
        if load[0].decoded:
            return None
        joined = self.plan.sources[self.head].reader.joined([undecoded.chunk for undecoded in load])
        if joined is None:
            return None
        try:
            decoded = self._decode(joined.chunk)
        except RunError:
            return None
        if decoded.unreadable:
            return None
        for each, span, size in zip(load, joined.spans, joined.sizes, strict=True):
            outcome.chunks.append(
                ChunkRead(each.number, self.head, each.input_index, span, decoded.unit, size)
            )
        outcome.passed_over.update(decoded.passed_over)
        firsts = np.array([undecoded.number << POSITION_BITS for undecoded in load])
        origins = np.arange(decoded.span) + np.repeat(
            firsts - offsets_of(np.array(joined.spans))[:-1], joined.spans
        )
        return Records(decoded.batch, origins[decoded.places])

    def _decode(self, chunk: Any) -> Decoded:
        decoded = self._decoder(is_fast := self.is_fast())(chunk)
        self._bytes_seen += 0 if is_fast else decoded.batch.nbytes
        return decoded

    def _make_decoder(self, fast: bool) -> Callable[[Any], Decoded]:
        source = self.plan.sources[self.head]
        return source.reader.decoder(source.inferred, self.plan.needs[self.head], fast)

    def _bind_to_file(self, parameters: tuple[tuple[str, Any], ...]) -> Steps:
        rebound = {
            node.id: self.plan.bind_step(node, dict(parameters))
            for node in self.plan.graph.nodes.values()
            if isinstance(node, StepNode) and self.plan.stage_head(node.inputs[0]) == self.head
        }
        return {**self.plan.steps, **rebound}


class _CrowdedError(Exception):
    """A step can take these records only in smaller batches."""

    def __init__(self, records: Records, count: int) -> None:
        batch, origins = records
        size = max(len(origins) // count, 1)
        self.pieces = [
            Records(batch[at : at + size], origins[at : at + size]) for at in range(0, len(origins), size)
        ]


class _Passage(Struct, frozen=True):
    """One batch on its way down the stage's tree of nodes."""

    stage: Stage
    steps: Steps
    outcome: Outcome
    whereabouts: Whereabouts | None = None

    @property
    def work(self) -> Work:
        return self.stage.work

    def leave(self, node_id: str, records: Records) -> None:
        if not records.batch.num_rows:
            return
        self.outcome.counts[node_id].records += records.batch.num_rows
        if node_id in self.work.taps:
            self.outcome.tapped[node_id] = records
        for node, side in self.work.plan.consumers[node_id]:
            if not isinstance(node, RoutedNode):
                self._enter(node, side, records)

    def _enter(self, node: Node, side: int, records: Records) -> None:
        try:
            self._pass(node, side, records)
        except _CrowdedError as crowded:
            pieces = crowded.pieces
        else:
            return
        self._enter(node, side, pieces[0])
        self.outcome.rest += (
            partial(self._later, _Passage._enter, node, side, piece) for piece in pieces[1:]
        )

    def _later(self, go_on: Callable[..., None], *arguments: Any) -> Outcome:
        """Work that was put off, as a task with an outcome of its own."""
        go_on(passage := _Passage(self.stage, self.steps, Outcome(), self.whereabouts), *arguments)
        return passage.outcome

    def _pass(self, node: Node, side: int, records: Records) -> None:
        step = self.steps.get(node.id)
        if isinstance(step, WholeStep):
            (make,) = self._apply(node, step.prepare[side], records)
            self.outcome.prepared[node.id, side] = make()
        elif step is not None:
            first, *others = self._apply(node, step, records)
            self._make_and_leave(node, first)
            self.outcome.rest += (
                partial(self._later, _Passage._make_and_leave, node, make) for make in others
            )
        elif destination := self.work.plan.destinations.get(node.id):
            fast = self.stage.is_fast() or self.stage.is_fast(records.batch.nbytes)
            encoded, records = self._attempt(node, lambda batch: destination.prepare(batch, fast), records)
            self.outcome.encoded[node.id] = encoded
            self.leave(node.id, records)
        else:
            self.leave(node.id, records)

    def _make_and_leave(self, node: Node, make: Callable[[], Records]) -> None:
        started = time.perf_counter()
        records = make()
        self.outcome.counts[node.id].seconds += time.perf_counter() - started
        self.leave(node.id, records)

    def _apply(self, node: Node, step: RowStep, records: Records) -> list[Callable[[], Records]]:
        """The step's result, as functions that each make a batch of a bounded size."""
        result, records = self._attempt(node, step.apply, records)
        if not isinstance(result, Rows | RepeatedRows):
            return [lambda: Records(result, records.origins)]
        left_out = np.ones(records.batch.num_rows, bool)
        left_out[result.taken] = False
        routed = [other for other, _ in self.work.plan.consumers[node.id] if isinstance(other, RoutedNode)]
        if routed:
            self.leave(routed[0].id, _only(records, left_out))
        else:
            self.outcome.counts[node.id].filtered += int(np.count_nonzero(left_out))
        if isinstance(result, Rows):
            return [lambda: Records(result.batch, records.origins[result.taken])]
        return [partial(_made, result, records.origins, span) for span in _bounded_spans(result)]

    def _attempt(
        self, node: Node, action: Callable[[pa.RecordBatch], Result], records: Records
    ) -> tuple[Result, Records]:
        """The action's result for the records that are not bad, and those records."""
        started = time.perf_counter()
        while True:
            told = self.whereabouts.told(records.origins) if self.whereabouts else nullcontext()
            try:
                with blamed_on(node, records, self.outcome.chunks), told, bounded(_MOST_MADE):
                    result = action(records.batch)
            except BadValuesError as error:
                records = self._reject(node, records, error)
            except NoRoomError as error:
                if len(records.origins) > 1:
                    raise _CrowdedError(records, error.times) from error
                records = self._reject(node, records, BadValuesError([0], [f"{error} for one record"]))
            else:
                self.outcome.counts[node.id].seconds += time.perf_counter() - started
                return result, records

    def _reject(self, node: Node, records: Records, error: BadValuesError) -> Records:
        rows = np.asarray(error.rows, np.int64)
        shown = rows if self.work.keeps_rejects else rows[:1]
        bad, step = records.batch.take(shown), self.steps.get(node.id)
        if isinstance(step, RowStep) and step.shown:
            bad = step.shown(bad)
        for index, text in enumerate(json_lines(pa.Table.from_batches([bad]))):
            origin = int(records.origins[shown[index]])
            self.outcome.rejects.append(Reject(origin, node.label, error.reasons[index], text))
        self.outcome.counts[node.id].rejected += len(rows)
        good = np.ones(records.batch.num_rows, bool)
        good[rows] = False
        return _only(records, good)


def _bounded_spans(rows: RepeatedRows) -> list[slice]:
    """Worked out from the input's rows, as an array with a number for each new row may itself be large."""
    if len(rows.taken) * int(rows.sizes.max(initial=0)) <= BATCH_BYTES:
        return [slice(None)]
    starts = np.searchsorted(rows.taken, np.arange(len(rows.sizes) + 1, dtype=rows.taken.dtype))
    made = offsets_of(np.diff(starts) * rows.sizes)
    if made[-1] <= BATCH_BYTES:
        return [slice(None)]
    # Many of these are under way at once: in the threads, in their queue and in the writer.
    cuts = np.interp(np.arange(0, made[-1], BATCH_BYTES // 4)[1:], made, starts).astype(np.int64)
    return [slice(*ends) for ends in pairwise(np.unique([0, *cuts, len(rows.taken)]).tolist())]


def _made(rows: RepeatedRows, origins: Numbers, span: slice) -> Records:
    return Records(rows.make(span), origins[rows.taken[span]])


def _only(records: Records, mask: np.ndarray[Any, np.dtype[np.bool_]]) -> Records:
    return Records(records.batch.filter(pa.array(mask)), records.origins[mask])


@contextmanager
def blamed_on(node: Node, records: Records | None = None, chunks: Sequence[ChunkRead] = ()) -> Iterator[None]:
    """Names the step in a failure that it causes."""
    try:
        yield
    except BreachError as error:
        origin = int(records.origins[error.row]) if records else error.row
        raise UntracedError(f"{node.title}: {error}", origin, chunks) from error
    except (RunError, PathError) as error:
        raise RunError(f"{node.title}: {error}") from error
