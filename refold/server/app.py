"""Puts the server together."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from refold.base.redaction import without_secrets
from refold.errors import RefoldError, RunError
from refold.runs.history.store import HistoryError
from refold.server.confinement import ForbiddenPathError
from refold.server.deployment_routes import deployment_routes
from refold.server.guard import Access, Guard
from refold.server.job_routes import job_routes
from refold.server.jobs import Jobs
from refold.server.project import Project
from refold.server.streams_metrics import StreamMetrics
from refold.server.streams_routes import stream_routes
from refold.streams import errors
from refold.streams.deployments import Deployments
from refold.streams.service import Streams

_STATUS_CODES: dict[type[Exception], int] = {
    errors.BadRequestError: 400,
    errors.BadRecordError: 400,
    ForbiddenPathError: 403,
    errors.UnknownStreamError: 404,
    errors.KeyReusedError: 409,
    errors.ExpiredError: 410,
    errors.StreamFullError: 429,
    HistoryError: 503,
}


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the token, which the middleware asks for and so no route declares."""
        description = super().openapi()
        schemes = {"bearer": {"type": "http", "scheme": "bearer"}}
        description.setdefault("components", {})["securitySchemes"] = schemes
        return description | {"security": [{"bearer": []}]}


def create_app(
    folder: Path | str, token: str, profile: str | None = None, hosts: Iterable[str] = ()
) -> FastAPI:
    """`app.state` has `project`, `jobs`, `deployments`, `streams`, `access` and `metrics`."""
    # FastAPI's documentation pages load scripts from the internet.
    app = _App(title="refold", version=version("refold"), lifespan=_lifespan, docs_url=None, redoc_url=None)
    app.state.project = project = Project(Path(folder), profile)
    app.state.access = Access(token, hosts)
    app.state.metrics = metrics = CollectorRegistry()
    app.state.jobs = Jobs(project, metrics)
    app.state.deployments = deployments = Deployments(project.folder, profile, project.pipelines)
    app.state.streams = streams = Streams(deployments)
    metrics.register(StreamMetrics(deployments))
    ProcessCollector(registry=metrics)

    app.add_middleware(Guard, access=app.state.access)
    app.exception_handler(RefoldError)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)
    app.include_router(stream_routes(streams))  # first, as routes are tried in turn
    app.include_router(deployment_routes(project, deployments))
    app.include_router(job_routes(project, app.state.jobs))

    @app.get("/health", tags=["server"], openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", tags=["server"], response_class=Response)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)

    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncExitStack() as services:
        services.push_async_callback(run_in_threadpool, app.state.jobs.close)
        services.push_async_callback(run_in_threadpool, app.state.deployments.close)
        app.state.deployments.start()
        yield


def _refused(request: Request, error: RefoldError) -> JSONResponse:
    is_outage = isinstance(error, RunError) and request.scope["path"].startswith("/streams/")
    status = _STATUS_CODES.get(type(error), 503 if is_outage else 400)
    place = {"index": error.index, "path": error.path} if isinstance(error, errors.BadRecordError) else {}
    retry = {"Retry-After": "1"} if status in (429, 503) else None
    return JSONResponse({"detail": without_secrets(str(error)), **place}, status, retry)


def _malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    """Leaves out the values that FastAPI would echo."""
    if isinstance(error.body, bytes):
        return JSONResponse({"detail": "send the body with `Content-Type: application/json`"}, 400)
    problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:20])
    return JSONResponse({"detail": "\n".join(problems)}, 400)
