"""The routes of the job API."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query
from fastapi.responses import FileResponse

from refold.api import Pipeline
from refold.pipeline.profiles import DEFAULT_PROFILE
from refold.runs.history.record import Status
from refold.runs.history.recording import RunRequest
from refold.server.job_shapes import JobGroup, JobGroups, JobRequest, JobStarted, WriteSetting
from refold.server.jobs import Jobs
from refold.server.project import Project

IdempotencyKey = Annotated[str | None, Header(max_length=255, description="A repeat gets the same job.")]


def job_routes(project: Project, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/v4/jobGroups", tags=["jobs"])

    @router.post("", status_code=201)
    def start_job(body: JobRequest, idempotency_key: IdempotencyKey = None) -> JobStarted:
        """Queue a run of a pipeline."""
        pipeline, request = project.find(body.wrangled_dataset.id), _run_request(body, project)
        if body.overrides.writesettings:
            pipeline = _redirected(pipeline, request, body.overrides.writesettings)
        return JobStarted(id=jobs.submit(pipeline, request, idempotency_key, body.overrides.as_of).id)

    @router.get("")
    def list_jobs(
        limit: Annotated[int, Query(ge=1, le=1000)] = 25, offset: Annotated[int, Query(ge=0, lt=1 << 63)] = 0
    ) -> JobGroups:
        """The runs of this folder's pipelines, newest first."""
        return JobGroups(data=[JobGroup.of(record) for record in jobs.latest(limit, offset)])

    @router.get("/{job_id}")
    def get_job(job_id: int) -> JobGroup:
        return JobGroup.of(jobs.get(job_id))

    @router.get("/{job_id}/status")
    def get_job_status(job_id: int) -> Status:
        return jobs.get(job_id).status

    @router.post("/{job_id}/cancel")
    def cancel_job(job_id: int) -> JobGroup:
        """A waiting job is canceled at once, and a running one within moments."""
        return JobGroup.of(jobs.cancel(job_id))

    @router.get("/{job_id}/profileResults")
    def get_data_profile(job_id: int) -> FileResponse:
        """The statistics on the outputs of a complete job that had `profiler` set."""
        files = jobs.get(job_id).data_profile
        if not files or not Path(files[0]).is_file():
            raise HTTPException(404, f"job {job_id} has no data profile")
        return FileResponse(files[0])

    return router


def _run_request(body: JobRequest, project: Project) -> RunRequest:
    given, overrides = body.run_parameters.overrides.data, body.overrides
    parameters = {parameter.key: parameter.setting for parameter in given}
    if len(parameters) < len(given):
        raise HTTPException(400, "runParameters.overrides.data gives a key twice")
    profile = DEFAULT_PROFILE if overrides.execution == "photon" else overrides.execution or project.profile
    return RunRequest(profile, parameters, overrides.as_of or dt.date.today(), overrides.profiler)


def _redirected(pipeline: Pipeline, request: RunRequest, settings: list[WriteSetting]) -> Pipeline:
    graph = pipeline.sound_graph(request.profile, request.parameters)
    with_outputs = dict.fromkeys(node.flow for node in graph.targets)
    flows = list(with_outputs or graph.ends)
    destinations: dict[str, list[dict[str, Any]]] = {}
    for setting in settings:
        if setting.flow is None and len(flows) > 1:
            raise HTTPException(
                400, f"the pipeline has several outputs: set `flow` to one of {', '.join(flows)}"
            )
        destinations.setdefault(setting.flow or flows[0], []).append(setting.destination())
    return pipeline.writing_to(destinations)
