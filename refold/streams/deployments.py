"""The lives of a served folder's streaming pipelines."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.definition import Definition
from refold.errors import RefoldError, mistake
from refold.pipeline.profiles import DEFAULT_PROFILE, load_profile
from refold.streams.checkpoint import Checkpoint, release_removed
from refold.streams.deployment import Build, Deployment, Ends
from refold.streams.live_plan import LivePlan
from refold.streams.log import LOG_FILE
from refold.streams.places import Places, StreamSchema
from refold.streams.status import Status, status_of
from refold.streams.store import Store
from refold.streams.versions import Settings, Version, Versions, Wish, text_of
from refold.streams.worker import Worker

_SETTLE_SECONDS = 10.0


class Deployments:
    """`pipelines` gives the folder's pipelines by file, as they are saved now. Any thread may call it.

    A folder gets its log only once it has a streaming pipeline.
    """

    def __init__(
        self,
        folder: Path,
        profile: str | None,
        pipelines: Callable[[], Mapping[str, Definition | RefoldError]],
    ) -> None:
        self.store: Store | None = None
        self.listed: dict[str, Deployment] = {}  # by file; replaced whole, so readers need no lock
        self._folder = folder
        self._profile = profile
        self._pipelines = pipelines
        self._workers: dict[str, Worker] = {}  # by checkpoint, which no two may share
        self._deploying = threading.RLock()
        if (folder / LOG_FILE).exists() or any(self._startable({})):
            self._reopen(self._servers_places())

    @property
    def opened(self) -> Store:
        """For a caller that has found a deployment or a stream."""
        assert self.store
        return self.store

    def start(self) -> None:
        """Goes on with what was deployed, and deploys each new pipeline with a stream. It waits for none."""
        if not self.store:
            return
        self._follow_moves()
        self._versions.forget_deleted()
        if not self._profile and (places := self._deployed_places()):
            self._reopen(places)
        self._restore()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.deploy(None)
        for worker in self._workers.values():
            worker.wait(_SETTLE_SECONDS)
        if self.store:
            self.store.close()

    def file_of(self, pipeline: Definition) -> str:
        return (pipeline.folder / Path(pipeline.document.file).name).relative_to(self._folder).as_posix()

    def settings_of(self, file: str) -> Settings:
        """Those of its last deploy."""
        self._follow_moves()
        return self._versions.of(file).settings if self.store else Settings()

    def deploy(self, pipeline: Definition, settings: Settings) -> Status:
        """Checks a saved pipeline and puts it in place of the running one, at the same position.

        If it raises `PipelineError` or `RunError`, the running one goes on.
        """
        file, build = self.file_of(pipeline), Build(pipeline, Version(settings=settings), self._profile)
        if build.ends.is_sound and not (build.ends.reads or build.ends.writes):
            raise mistake(f"{file} has no stream", hint="start it as a job, or with `refold run`")
        with self._deploying:
            self._follow_moves()
            places, others = self._places_for(build), self.listed.keys() - {file}
            changes_broker = self._is_elsewhere(build.ends, places)
            busy = sorted(
                name for name in others if self.listed[name].worker.state not in ("stopped", "failed")
            )
            if changes_broker and busy:
                raise _elsewhere(build, f"deploy it with the profile of {', '.join(busy)}, or stop those")
            live = self._live_plan(file, build, places)
            if changes_broker or not self.store:
                self._reopen(places)
            deployment = self._register(file, build.ends, lambda: live)
            self._versions.change(deployment.worker.checkpoint.id, lambda _: build.version())
            deployment.worker.deploy(deployment.make_plan)
            if changes_broker:  # the stopped ones are listed again; nothing else starts
                self._restore(others)
            self.opened.start()
        deployment.worker.wait(_SETTLE_SECONDS)
        return self._status(deployment)

    def set_state(self, file: str, wish: Wish) -> Status:
        """Stops, resumes or removes a deployment. It keeps its position, and a stopped one its records."""
        with self._deploying:
            if not (deployment := self.listed.get(file)):
                raise mistake(f"{file} is not deployed", hint=did_you_mean(file, self.listed))
            worker = deployment.worker
            if wish != self._versions.of(file).wish:
                self._versions.change(worker.checkpoint.id, lambda old: replace(old, wish=wish))
                worker.deploy(deployment.make_plan if wish == "running" else None)
            if wish == "removed":
                worker.checkpoint.hold((), only=True)
                self._list({name: each for name, each in self.listed.items() if name != file})
        worker.wait(_SETTLE_SECONDS)
        return self._status(deployment)

    def remove(self, file: str) -> None:
        """Does nothing if it is not deployed."""
        with self._deploying:
            if file in self.listed:
                self.set_state(file, "removed")

    def move(self, old: str, new: str) -> None:
        """Tells it that a pipeline's file has another name."""
        with self._deploying:
            if self.store and old in self._versions.all():
                self.remove(new)
                self._versions.move(old, new)
                if old in self.listed:
                    self.listed[old].worker.file = new
                    self._list({each.worker.file: each for each in self.listed.values()})

    def statuses(self) -> list[Status]:
        if not all((self._folder / file).exists() for file in self.listed):
            self._follow_moves()
        return list(map(self._status, self.listed.values()))

    def latest(self, file: str, node_id: str | None) -> list[str]:
        """What a deployment last gave to a destination, or with None its bad records, as JSON."""
        return deployment.worker.latest.lines(node_id) if (deployment := self.listed.get(file)) else []

    def schemas(self) -> list[StreamSchema]:
        return [(file, *pair) for file, each in self.listed.items() for pair in each.schemas()]

    @property
    def _versions(self) -> Versions:
        return Versions(self.opened.log, self._folder)

    def _status(self, deployment: Deployment) -> Status:
        file = deployment.worker.file
        version, profile = self._versions.of(file), self._profile or DEFAULT_PROFILE
        return status_of(deployment, self.opened, version, self._folder / file, profile)

    def _follow_moves(self) -> None:
        if self.store:
            present = {file: p for file, p in self._pipelines().items() if isinstance(p, Definition)}
            if self._versions.find_moves(present):  # a look at the state must not wait for a deploy
                with self._deploying:
                    for old, new in self._versions.find_moves(present):
                        self.move(old, new)

    def _restore(self, only: Collection[str] | None = None) -> None:
        versions = self._versions.all()
        found = [each for each in self._startable(versions) if only is None or each[0] in only]
        for deployment in [self._register(*each) for each in found]:
            wish = versions.get(deployment.worker.file, Version()).wish
            deployment.worker.deploy(deployment.make_plan if wish == "running" else None)
        release_removed(self.opened.log, self.listed)
        self.opened.start()

    def _startable(
        self, versions: Mapping[str, Version]
    ) -> Iterator[tuple[str, Ends, Callable[[], LivePlan]]]:
        """Those with mistakes too, so that they are listed, and their records are kept for them."""
        make_plan: Callable[[], LivePlan]
        deployed = {file: p for file, v in versions.items() if (p := v.pipeline(self._folder / file))}
        for file, pipeline in {**self._pipelines(), **deployed}.items():
            version = versions.get(file, Version())
            try:
                if isinstance(pipeline, RefoldError):
                    raise pipeline
                build = Build(pipeline, version, self._profile)
                ends, make_plan = build.ends, partial(self._restored, file, build)
            except RefoldError as error:
                ends, make_plan = Ends(Path(file).stem), partial(_fail, error)
            may_stream = not ends.is_sound and (version.text or "stream:" in text_of(self._folder / file))
            if (ends.reads or ends.writes or may_stream) and version.wish != "removed":
                yield file, ends, make_plan

    def _restored(self, file: str, build: Build) -> LivePlan:
        """A version that was never deployed, or that an earlier refold kept, is pinned as it first runs."""
        build.settings.check_whole()
        places = self._places_for(build)
        if self._is_elsewhere(build.ends, places):
            raise _elsewhere(build, "deploy it again")
        live = self._live_plan(file, build, places)
        if deployment := self.listed.get(file):
            id, new = deployment.worker.checkpoint.id, build.version()
            self._versions.change(id, lambda old: old if old.pins else replace(new, wish=old.wish))
        return live

    def _live_plan(self, file: str, build: Build, places: Places) -> LivePlan:
        live = build.plan(places)
        own = [(file, *pair) for pair in live.stream_schemas()]
        places.check_agreement(own, [*own, *(found for found in self.schemas() if found[0] != file)])
        return live

    def _register(self, file: str, ends: Ends, make_plan: Callable[[], LivePlan]) -> Deployment:
        checkpoint, places = Checkpoint.of(self.opened.log, file, ends.name), self.opened.places
        worker = self._workers.setdefault(checkpoint.id, Worker(file, checkpoint, places))
        worker.file = file
        checkpoint.hold([stream for stream in ends.reads if not places.broker_of(stream)], only=ends.is_sound)
        self._list({**self.listed, file: Deployment(worker, ends, make_plan)})
        return self.listed[file]

    def _list(self, deployments: Mapping[str, Deployment]) -> None:
        self.listed = dict(sorted(deployments.items()))
        self.opened.watched = {stream for each in deployments.values() for stream in each.ends.reads}

    def _reopen(self, places: Places) -> None:
        """A server has its streams on one broker at a time."""
        self.close()
        self.listed, self._workers = {}, {}
        self.store = Store(self._folder, places)

    def _servers_places(self) -> Places:
        return Places.of(load_profile(self._folder, self._profile))

    def _places_for(self, build: Build) -> Places:
        return Places.of(build.graph.profile) if build.settings.profile else self._servers_places()

    def _deployed_places(self) -> Places | None:
        """Those of the running deployments, or else of the stopped ones, if they are on a broker."""
        versions = {file: each for file, each in self._versions.all().items() if each.text}
        wish = "running" if any(each.wish == "running" for each in versions.values()) else "stopped"
        for file, version in versions.items():
            if version.wish == wish and (profile := version.settings.profile):
                with suppress(RefoldError):  # the deployment will report it
                    if (places := Places.of(load_profile((self._folder / file).parent, profile))).broker:
                        return places
        return None

    def _is_elsewhere(self, ends: Ends, places: Places) -> bool:
        """Whether `places` has any of these streams on another broker than this server has."""
        here = self.store.places if self.store else places
        return any(here.broker_of(name) != places.broker_of(name) for name in (*ends.reads, *ends.writes))


def _elsewhere(build: Build, hint: str) -> RefoldError:
    profile = build.graph.profile.name
    return mistake(f"the profile {profile!r} has its streams elsewhere than this server", hint=hint)


def _fail(error: RefoldError) -> NoReturn:
    raise error
