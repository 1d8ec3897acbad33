"""Routes for what is running: start a run, follow it, look at what it left, and watch a stream."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse
from msgspec.structs import asdict

from refold.api import load
from refold.runs.history.record import RunRecord
from refold.runs.history.store import HistoryError
from refold.server.job_routes import IdempotencyKey
from refold.server.jobs import Jobs
from refold.streams.service import Streams
from refold.studio.choices import Choices
from refold.studio.previews import reject_view
from refold.studio.records import SHOWN_RECORDS, exact_json, tree
from refold.studio.rejects import has_rejects, own_rejects
from refold.studio.workspace import Workspace

_RUNS_SHOWN = 50
_INPUTS_SHOWN = 100


class StartRequest(Choices):
    file: str
    version: str | None = None  # of the file, as the page saved it


def run_routes(workspace: Workspace, jobs: Jobs, streams: Streams) -> APIRouter:
    router = APIRouter()

    def with_progress(run: RunRecord) -> dict[str, Any]:
        view = asdict(run) | {
            "counts": {step["id"]: step["records"] for step in run.steps},
            "inputs": list(map(workspace.shown, run.inputs[:_INPUTS_SHOWN])),
            "inputCount": len(run.inputs),
            "outputs": [{**each, "files": list(map(workspace.shown, each["files"]))} for each in run.outputs],
            "rejects": run.rejects and workspace.shown(run.rejects),
            "hasRejects": has_rejects(run, jobs.history),
            "hasReport": bool(run.data_profile) and all(Path(path).is_file() for path in run.data_profile),
            "isCanceling": not run.ended and jobs.is_canceling(run.id),
        }
        if run.ended or not (progress := jobs.progress(run.id)):
            return view
        counts = {node: count.records for node, count in dict(progress.counts).items()}
        done = progress.bytes_read / progress.bytes_in_all if progress.bytes_in_all else None
        return view | {"counts": counts, "read": progress.records_read, "done": done}

    @router.get("/choices")
    def choices(file: str) -> Choices:
        """Asked as a pipeline is opened. Until some are made here, they are those of its deployment."""
        path = workspace.pipeline_file(file)
        with suppress(HistoryError):  # a pipeline can be built without it
            jobs.follow_moves()
            if kept := jobs.history.choices(path):
                return Choices.model_validate_json(kept)
        return Choices.of(streams.deployments.settings_of(workspace.shown(str(path))))

    @router.post("/runs")
    def start(request: StartRequest, idempotency_key: IdempotencyKey = None) -> Any:
        """Runs the saved file."""
        pipeline = load(workspace.pipeline_file(request.file))
        if request.version not in (None, workspace.version(request.file)):
            raise HTTPException(409, f"{request.file} has changed on disk, so nothing was run")
        return with_progress(jobs.submit_once(pipeline, request.to_run(), idempotency_key, request.as_of))

    @router.get("/runs")
    def history(file: str) -> Any:
        return list(map(with_progress, jobs.history.of_file(workspace.pipeline_file(file), _RUNS_SHOWN)))

    @router.get("/runs/{run_id}")
    def follow(run_id: int) -> Any:
        return with_progress(jobs.get(run_id))

    @router.get("/runs/{run_id}/rejects")
    def rejects(run_id: int, offset: Annotated[int, Query(ge=0, lt=1 << 62)] = 0) -> Any:
        lines = own_rejects(jobs.get(run_id), jobs.history)
        return [reject_view(line.decode()) for line in islice(lines, offset, offset + SHOWN_RECORDS)]

    @router.get("/runs/{run_id}/rejects.jsonl")
    def all_rejects(run_id: int) -> StreamingResponse:
        lines = own_rejects(jobs.get(run_id), jobs.history)
        parts = iter(lambda: b"".join(islice(lines, 1000)), b"")
        return StreamingResponse(parts, media_type="application/octet-stream")

    @router.get("/tail")
    def tail(stream: str) -> Any:
        """The latest records of a stream, newest first."""
        return _newest_first(streams.read(stream, -SHOWN_RECORDS, SHOWN_RECORDS).lines.decode().split("\n"))

    @router.get("/latest")
    def latest(file: str, node: str | None = None) -> Any:
        """The latest records for a deployment's destination, or with no `node` for its rejects file."""
        return _newest_first(streams.deployments.latest(file, node))

    return router


def _newest_first(lines: list[str]) -> list[Any]:
    return [tree(exact_json(line)) for line in reversed(lines) if line]
