"""Adds the studio's page and routes to the server."""

from collections.abc import Iterable
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refold.server.app import create_app
from refold.studio.browsing import browsing_routes
from refold.studio.draft_routes import draft_routes
from refold.studio.file_routes import file_routes
from refold.studio.profile_routes import profile_routes
from refold.studio.run_routes import run_routes
from refold.studio.samples import Samples
from refold.studio.workspace import Workspace

_STATIC = Path(__file__).with_name("static")
_REPORTS = "/studio/reports/"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"  # so the browser itself refuses to read text as markup
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'; sandbox"


def create_studio(folder: Path, token: str, profile: str | None = None, hosts: Iterable[str] = ()) -> FastAPI:
    app = create_app(folder, token, profile, hosts)
    state, workspace = app.state, Workspace(app.state.project.folder)
    api = APIRouter(prefix="/studio/api", include_in_schema=False)
    api.include_router(file_routes(state.project, workspace, state.jobs, state.streams))
    samples = Samples(state.streams)
    api.include_router(profile_routes(workspace, samples))
    api.include_router(browsing_routes(workspace))
    api.include_router(draft_routes(workspace, samples, state.jobs.history))
    api.include_router(run_routes(workspace, state.jobs, state.streams))
    app.include_router(api)
    app.add_middleware(_SameOrigin)

    @app.exception_handler(OSError)
    def file_trouble(_: Request, error: OSError) -> JSONResponse:
        file = workspace.shown(str(error.filename or "the file"))
        if isinstance(error, FileExistsError):
            return JSONResponse({"detail": f"there is already a file {file}"}, 409)
        return JSONResponse({"detail": f"{file}: {error.strerror or error}"}, 400)

    def link_has_token(connection: HTTPConnection) -> bool:
        """A browser can put no header on a link. A cookie would also go to other local ports."""
        is_page = connection.scope["path"] == "/" or connection.scope["path"].startswith(_REPORTS)
        return is_page and bool(state.access.is_token(connection.query_params.get("token", "")))

    state.access.proofs.append(link_has_token)
    state.access.open_paths |= {f"/studio/static/{path.name}" for path in _STATIC.iterdir()}
    app.mount("/studio/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get(_REPORTS + "{run_id}", include_in_schema=False)
    def data_report(run_id: int) -> FileResponse:
        for path in map(Path, state.jobs.get(run_id).data_profile):
            if path.suffix == ".html" and path.is_file():
                return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})
        raise HTTPException(404, f"run {run_id} has no data report")

    return app


class _SameOrigin:
    """ASGI middleware: refuses what another site's page asks for, and gives every answer its policy."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(raw=scope.get("headers", []))
        if "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host"):
            await self._app(scope, receive, answer)
        else:
            await JSONResponse({"detail": "the request comes from another site"}, 403)(scope, receive, answer)
