"""What is known about a deployed pipeline."""

import datetime as dt
from pathlib import Path

from pydantic import BaseModel

from refold.streams.deployment import Deployment
from refold.streams.store import Store
from refold.streams.versions import Version, text_of
from refold.streams.worker import State


class Status(BaseModel):
    """A body of the HTTP API."""

    file: str
    name: str
    state: State
    error: str | None
    is_edited: bool
    edited: list[str]  # what differs from the deployed version: files, and what it takes from the profile
    profile: str
    parameters: dict[str, str | list[str]]  # those given to the deploy, with secrets hidden
    as_of: dt.date | None
    position: dict[str, int]  # by stream; on a broker, the sum over its partitions
    lag: dict[str, int]  # records not yet read, by stream
    writes: list[str]
    destinations: dict[str, str]  # the paths that it writes, by node id
    rejects: str | None  # the stream that has its bad records, if it has no `rejects` file
    waiting: int  # committed, but not yet in files or on the broker
    in_windows: int
    read: int  # this and the next two go on across restarts
    written: int  # that have arrived, so not those that are `waiting`
    rejected: int


def status_of(deployment: Deployment, store: Store, version: Version, path: Path, profile: str) -> Status:
    """`profile` is the server's."""
    worker, ends, settings = deployment.worker, deployment.ends, version.settings
    checkpoint, profile = worker.checkpoint, settings.profile or profile
    positions, position, lag = checkpoint.positions(), {}, {}
    for stream in ends.reads:
        source = store.places.source(stream)
        read = {partition: offset for (name, partition), offset in positions.items() if name == source}
        extents = enumerate(store.extents(stream))
        position[stream] = sum(read.values())
        lag[stream] = sum(max(0, end - max(first, read.get(index, 0))) for index, (first, end) in extents)
    edited = [] if version.text in (None, text_of(path)) else [worker.file]
    edited += version.pins.edited(path.parent, profile) if version.pins else ()
    read_count, written, rejected, waiting = checkpoint.counts()
    return Status(
        file=worker.file,
        name=ends.name,
        state=worker.state,
        error=worker.error,
        is_edited=bool(edited),
        edited=edited,
        profile=profile,
        parameters=dict(settings.parameters),
        as_of=settings.as_of,
        position=position,
        lag=lag,
        writes=list(ends.writes),
        destinations=ends.destinations,
        rejects=deployment.rejects_stream,
        waiting=waiting,
        in_windows=worker.held,
        read=read_count,
        written=written,
        rejected=rejected,
    )
