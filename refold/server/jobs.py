"""The queue of batch runs. Each job is a row of the run history."""

import datetime as dt
import logging
import threading
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor

from fastapi import HTTPException
from msgspec import Struct, field
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from refold.api import Pipeline
from refold.errors import RefoldError
from refold.execution.run import Progress
from refold.runs.batch import batch_graph
from refold.runs.history.record import RunRecord, Status
from refold.runs.history.recording import CanceledError, Recording, RunRequest, new_record, run_recorded
from refold.runs.history.store import History
from refold.server.confinement import confine
from refold.server.guard import overloaded
from refold.server.project import Project

MAX_RUNNING = 2
MAX_WAITING = 100
_KEYS_KEPT = 10_000
_GRACE_SECONDS = 1.0


class _Job(Struct):
    pipeline: Pipeline
    request: RunRequest
    recording: Recording
    canceled: threading.Event = field(default_factory=threading.Event)
    progress: Progress | None = None
    is_committing: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def advance(self, progress: Progress) -> None:
        self.progress = progress
        self._go_on(is_committing=False)

    def begin_commit(self) -> None:
        self._go_on(is_committing=True)

    def give_up(self) -> bool:
        """Ends it as canceled wherever its thread hangs, unless it may be writing."""
        with self.lock:
            if not (self.is_committing or self.recording.record.ended):
                self.recording.cancel()
            return self.recording.record.status == Status.CANCELED

    def _go_on(self, is_committing: bool) -> None:
        with self.lock:
            if self.canceled.is_set():
                raise CanceledError("the job was canceled")
            self.is_committing = is_committing


class Jobs:
    def __init__(self, project: Project, metrics: CollectorRegistry) -> None:
        self._project = project
        self.history = History()
        self._keys = OrderedDict[str, tuple[str, int]]()  # what each idempotency key asked for, and its job
        self._workers = ThreadPoolExecutor(MAX_RUNNING, "refold job")
        self._unfinished: dict[int, tuple[_Job, Future[None]]] = {}
        self._lock = threading.RLock()
        self._ended = Counter("refold_jobs", "Jobs that have ended.", ["status"], registry=metrics)
        self._records = Counter("refold_job_records", "Records of complete jobs.", ["kind"], registry=metrics)
        self._seconds = Histogram("refold_job_seconds", "How long complete jobs ran.", registry=metrics)
        unfinished = Gauge("refold_jobs_unfinished", "Jobs that wait or run.", registry=metrics)
        unfinished.set_function(lambda: len(self._unfinished))

    def submit(
        self, pipeline: Pipeline, request: RunRequest, key: str | None, day: dt.date | None
    ) -> RunRecord:
        """Refuses at once what is wrong without a look at the data. The rest fails the job.

        A request that comes again with its idempotency `key` gets the job that it started. `day` is the
        `as_of` as it was given, since the default is another after midnight.
        """
        confine(pipeline, request, self._project.folder)
        if mistakes := batch_graph(pipeline, request.profile, request.parameters).mistakes:
            raise pipeline.document.error(mistakes)
        record = new_record(pipeline, request)
        asked = ascii((pipeline.origin, pipeline.redirected, request.profile, request.parameters, day))
        with self._lock:
            if key and key in self._keys:
                if self._keys[key][0] != asked:
                    raise HTTPException(409, f"the Idempotency-Key {key!r} was used before, for another job")
                return self.get(self._keys[key][1])
            if len(self._unfinished) >= MAX_RUNNING + MAX_WAITING:
                raise overloaded(f"{MAX_WAITING} jobs are waiting")
            record = self.history.add(record, pipeline.marks)
            job = _Job(pipeline, request, Recording(record, self.history))
            self._unfinished[record.id] = job, self._workers.submit(self._watch, job)
            if key:
                self._keys[key] = asked, record.id
            if len(self._keys) > _KEYS_KEPT:
                self._keys.popitem(last=False)
        return record

    def submit_once(
        self, pipeline: Pipeline, request: RunRequest, key: str | None, day: dt.date | None
    ) -> RunRecord:
        """Like `submit`, but the same job, if it is under way, is not started beside itself."""
        with self._lock:
            for job, _ in self._unfinished.values():
                is_same = (job.pipeline.document, job.request) == (pipeline.document, request)
                if is_same and not (job.canceled.is_set() or job.recording.record.ended):
                    return job.recording.record
            return self.submit(pipeline, request, key, day)

    def follow_moves(self) -> None:
        """Gives the pipelines whose files were renamed their runs back."""
        found = (each for each in self._project.pipelines().values() if isinstance(each, Pipeline))
        self.history.follow_moves(self._project.folder, {str(each.origin): each.marks for each in found})

    def is_canceling(self, job_id: int) -> bool:
        found = self._unfinished.get(job_id)
        return bool(found and found[0].canceled.is_set())

    def get(self, job_id: int) -> RunRecord:
        """Any run of a pipeline in the served folder, whoever started it."""
        if record := self.history.get(job_id, self._project.folder):
            return record
        raise HTTPException(404, f"there is no job {job_id}")

    def latest(self, limit: int, offset: int = 0) -> list[RunRecord]:
        return self.history.latest(limit, offset, self._project.folder)

    def progress(self, job_id: int) -> Progress | None:
        """How far a running job has come."""
        found = self._unfinished.get(job_id)
        return found[0].progress if found else None

    def cancel(self, job_id: int) -> RunRecord:
        """A running job ends within moments and writes nothing. Once it commits, it completes."""
        if not self._stop(job_id) and (status := self.get(job_id).status) != Status.CANCELED:
            is_elsewhere = status in (Status.CREATED, Status.IN_PROGRESS)
            state = "runs in another process" if is_elsewhere else f"has ended as {status}"
            raise HTTPException(409, f"job {job_id} {state}")
        return self.get(job_id)

    def close(self) -> None:
        with self._lock:
            for job_id in list(self._unfinished):
                self._stop(job_id)
        self._workers.shutdown()

    def _stop(self, job_id: int) -> bool:
        with self._lock:
            job, future = self._unfinished.get(job_id, (None, None))
            if not job or not future or job.recording.record.ended:
                return False
            job.canceled.set()
            if future.cancel():
                job.recording.cancel()
                self._forget(job)
            return True

    def _watch(self, job: _Job) -> None:
        """No call on a connection can be cut short, so the job has a thread that can be left behind."""
        thread = threading.Thread(target=self._run, args=[job], name=f"refold job {job.recording.id}")
        try:
            thread.start()
            while thread.is_alive():
                was_canceled = job.canceled.is_set()
                thread.join(_GRACE_SECONDS)
                if was_canceled and job.give_up():
                    break
        finally:
            self._forget(job)

    def _run(self, job: _Job) -> None:
        try:
            confine(job.pipeline, job.request, self._project.folder)  # links may have changed while it waited
            report = run_recorded(job.pipeline, job.request, job.recording, job.advance, job.begin_commit)
        except Exception as error:
            if not job.recording.record.ended:
                job.recording.fail(error)
            if not isinstance(error, RefoldError):
                logging.getLogger("refold").exception("job %s failed", job.recording.id)
        else:
            self._seconds.observe(report.seconds)
            for kind in ("read", "written", "filtered", "rejected"):
                self._records.labels(kind).inc(getattr(report, kind))

    def _forget(self, job: _Job) -> None:
        with self._lock:
            del self._unfinished[job.recording.record.id]
            self._ended.labels(job.recording.record.status).inc()
