"""Routes for the folder: its pipelines, saving them, and finding or receiving data files."""

import posixpath
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from msgspec import to_builtins

from refold.api import Pipeline
from refold.errors import RefoldError
from refold.pipeline.profiles import load_profiles
from refold.server.jobs import Jobs
from refold.server.project import Project
from refold.streams.service import Streams
from refold.studio.outline import Outline
from refold.studio.workspace import Text, Workspace


def file_routes(project: Project, workspace: Workspace, jobs: Jobs, streams: Streams) -> APIRouter:
    router = APIRouter()

    @router.get("/pipelines")
    def list_pipelines() -> Any:
        jobs.follow_moves()
        deployed = {status.file: status for status in streams.deployments.statuses()}
        pipelines = [
            {
                "file": file,
                "lastRun": next(map(to_builtins, jobs.history.of_file(project.folder / file, 1)), None),
                "deployment": deployed.get(file),
                **_summary(found),
            }
            for file, found in sorted({**dict.fromkeys(deployed), **project.pipelines()}.items())
        ]
        return {"folder": str(project.folder), "pipelines": pipelines}

    router.post("/create")(workspace.create)
    router.get("/version")(workspace.version)
    router.post("/save")(workspace.save)
    router.post("/set_aside")(workspace.set_aside)

    @router.post("/rename")
    def rename(file: Text, to: Text) -> None:
        workspace.rename(file, to)
        old, new = map(workspace.pipeline_file, (file, to))
        streams.deployments.move(workspace.shown(str(old)), workspace.shown(str(new)))
        jobs.history.move(old, new)

    @router.post("/delete")
    def delete(file: Text, version: Text) -> str | None:
        """Ends its deployment. Its runs go with the copy that is kept, so no later file gets them."""
        path, copy = workspace.pipeline_file(file), workspace.delete(file, version)
        streams.deployments.remove(workspace.shown(str(path)))
        if copy is None:
            return None
        jobs.history.move(path, copy)
        return workspace.shown(str(copy))

    @router.get("/file")
    def read(file: str) -> Any:
        text, version = workspace.read(file)
        return {"text": text, "version": version, "path": workspace.pipeline_file(file)}

    @router.get("/profiles")
    def profiles(file: str) -> Any:
        found = load_profiles(workspace.pipeline_file(file).parent)
        listed = [{"name": p.name, "engine": p.engine_name} for p in found]
        return {"profiles": listed, "default": project.profile}

    @router.post("/upload")
    async def upload(request: Request, file: str, name: str, offset: int, last: bool) -> None:
        """Puts a dropped file beside the pipeline."""
        path = posixpath.join(posixpath.dirname(file), name)
        await run_in_threadpool(workspace.receive, path, offset, await request.body(), last)

    return router


def _summary(found: Pipeline | RefoldError | None) -> dict[str, Any]:
    if found is None:
        return {"name": None, "description": "The file is gone, but it is still deployed.", "kinds": []}
    if isinstance(found, RefoldError):
        return {"name": None, "error": str(found), "kinds": []}
    boxes = Outline(found.document.data).boxes.values()
    return {
        "name": found.name,
        "description": str(found.document.data.get("description") or ""),
        "kinds": [box.kind or box.role for box in boxes],
    }
