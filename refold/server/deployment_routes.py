"""The routes of deployed pipelines. Each is safe to repeat."""

import datetime as dt

from fastapi import APIRouter
from msgspec.structs import replace
from pydantic import BaseModel, Field

from refold.runs.history.recording import RunRequest
from refold.server.confinement import confine
from refold.server.project import Project
from refold.streams.deployments import Deployments
from refold.streams.status import Status


class DeploymentList(BaseModel):
    folder: str = Field(description="Where the pipelines' files start.")
    deployments: list[Status]


class Named(BaseModel):
    pipeline: str | int = Field(description="Its `id`, name or file.")


class DeployRequest(Named, extra="forbid"):
    """A setting that is left out stays as it was deployed."""

    profile: str | None = Field(default=None, description="With null, the server's.")
    parameters: dict[str, str | list[str]] = {}
    as_of: dt.date | None = None


def deployment_routes(project: Project, deployments: Deployments) -> APIRouter:
    router = APIRouter(prefix="/deployments", tags=["streams"])

    def file_of(body: Named) -> str:
        """The file of a deployment may be gone, or no longer parse."""
        files = [status.file for status in deployments.statuses()]
        return (
            str(body.pipeline) if body.pipeline in files else deployments.file_of(project.find(body.pipeline))
        )

    @router.get("")
    def list_deployments() -> DeploymentList:
        """Each streaming pipeline with its state, position, lag and last error."""
        return DeploymentList(folder=str(project.folder), deployments=deployments.statuses())

    @router.post("")
    def deploy(body: DeployRequest) -> Status:
        """Check a saved pipeline and put it in place of the running one, at the same position."""
        pipeline = project.find(body.pipeline)
        given = body.model_dump(exclude_unset=True, exclude={"pipeline"})
        settings = replace(deployments.settings_of(deployments.file_of(pipeline)), **given)
        if "parameters" in given:
            settings = replace(settings, withheld=[])
        settings.check_whole()
        if settings.parameters:
            profile, day = settings.profile or project.profile, settings.as_of or dt.date.today()
            confine(pipeline, RunRequest(profile, settings.parameters, day), project.folder)
        return deployments.deploy(pipeline, settings)

    @router.post("/stop")
    def stop(body: Named) -> Status:
        """It stays stopped across restarts, and the log keeps the records that it has not read."""
        return deployments.set_state(file_of(body), "stopped")

    @router.post("/resume")
    def resume(body: Named) -> Status:
        """Go on with the version that was deployed, from where it stopped."""
        return deployments.set_state(file_of(body), "running")

    @router.post("/remove")
    def remove(body: Named) -> DeploymentList:
        """Stop it, and keep no records for it. A later deploy goes on from its position."""
        deployments.remove(file_of(body))
        return list_deployments()

    return router
