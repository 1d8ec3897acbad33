"""Keeps the paths that a request has a say in inside the served folder and the profile's connections.

A path that the pipeline's author wrote, with no parameter from the request in it, may lead anywhere.
"""

import glob
import os
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import filterfalse
from operator import getitem
from pathlib import Path
from typing import Any, NoReturn, cast
from urllib.parse import urlsplit

from refold.api import Pipeline
from refold.base.redaction import without_secrets
from refold.errors import RefoldError
from refold.files.listing import NoFilesError, find_files
from refold.formats.endings import format_of, name_parts
from refold.pipeline.parameters import texts_in
from refold.planning.endpoints import Side, plugin_for
from refold.planning.graph import Graph, Node, SourceNode, TargetNode
from refold.planning.sources import is_registered, locate_in
from refold.plugins import registry
from refold.plugins.endpoint import Endpoint
from refold.runs.history.recording import RunRequest
from refold.runs.history.store import state_folder
from refold.storage.location import Location
from refold.storage.urls import scheme_of

# A connection that is named after a scheme serves every host, unless one of these says where the server is.
_SERVER_SETTINGS = {"endpoint", "namenodes"}


class ForbiddenPathError(RefoldError):
    """A request names a place that it may not use."""


def confine(pipeline: Pipeline, request: RunRequest, folder: Path) -> None:
    """Raises `ForbiddenPathError`, or `PipelineError` if the pipeline or the parameters are wrong.

    `folder` has no links in it. Nothing outside it is opened, and no server is called.
    """
    graph = pipeline.sound_graph(request.profile, request.parameters)
    with pipeline.placing_mistakes():
        _Confinement(pipeline, graph, request, folder).check()


class _Confinement:
    def __init__(self, pipeline: Pipeline, graph: Graph, request: RunRequest, folder: Path) -> None:
        self.pipeline = pipeline
        self.graph = graph
        self.request = request
        self.folder = folder
        self._no_connection = f"is not on a connection of the profile {graph.profile.name!r}"

    def check(self) -> None:
        data = self.pipeline.document.data
        for path in self._from_request(data.get("rejects")):
            self._check_output(path)
        for node in self.graph.nodes.values():
            if not isinstance(node, SourceNode | TargetNode):
                continue
            written = reduce(getitem, node.at, data)
            settings = written if isinstance(written, Mapping) else {"path": written}
            if plugin := self._plugin(node):
                self._check_plugin(plugin, node, settings)
            own = None if plugin else settings.get("path")
            schemas = [name for name in map(settings.get, ("schema", "key_schema")) if isinstance(name, str)]
            for path in filterfalse(is_registered, self._from_request(schemas, node)):
                self._check_input(path)
            if isinstance(node, SourceNode):
                for path in self._from_request(own, node):
                    self._check_input(path)
                outputs = list(self._from_request(settings.get("ledger")))
            elif node.flow in self.pipeline.redirected and not plugin:
                outputs = [node.target.path or ""]
            else:
                outputs = list(self._from_request(own))
            for path in outputs:
                self._check_output(path)
                if isinstance(node, TargetNode) and node.target.normalize:
                    self._check_siblings(path)

    def _plugin(self, node: SourceNode | TargetNode) -> Endpoint | None:
        keys = node.source if isinstance(node, SourceNode) else node.target
        for path in texts_in(keys.path):
            real = Path(os.path.realpath(self.graph.folder / os.path.expanduser(path.replace("\0", ""))))
            may_look = scheme_of(path) == "file" and real.is_relative_to(self.folder)
            side: Side = "sources" if isinstance(node, SourceNode) else "sinks"
            return cast(Endpoint | None, plugin_for(side, keys, path, self.graph, may_look))
        return None

    def _check_plugin(self, plugin: Endpoint, node: Node, settings: Mapping[str, Any]) -> None:
        """If the request has a say in any setting, each place but those that the author spelled out."""
        writes = isinstance(node, TargetNode)
        requested = list(self._from_request(settings))
        if writes and node.flow in self.pipeline.redirected:
            requested.append(plugin.path)
        filled = self.graph.parameters.fill(settings, keep=self.graph.parameters.per_file)
        authored = [text for text in texts_in(filled) if text not in requested]
        for path in plugin.reaches() if requested else ():
            if path in authored:
                continue
            if scheme_of(path) in registry.installed("sinks" if writes else "sources"):
                if urlsplit(path).netloc not in self.graph.profile.connections:
                    _refuse(path, self._no_connection)
            elif (location := self._locate(path)).is_local:
                for below in Path(location.path).rglob("*"):
                    self._inside(path, str(below))
                if writes:
                    self._check_output(path, is_table=True)
                if isinstance(node, TargetNode) and node.target.normalize:
                    self._check_siblings(path)

    def _from_request(self, written: Any, node: Node | None = None) -> Iterator[str]:
        parameters = self.graph.parameters
        for text in texts_in(written):
            if any(f"${{{name}}}" in text for name in self.request.parameters):
                yield parameters.fill(text, keep=parameters.per_file if isinstance(node, SourceNode) else ())

    def _check_input(self, path: str) -> None:
        location = self._locate(path)
        if not location.is_local:
            return
        try:
            files = find_files(location, self.graph.parameters.per_file, self.request.as_of)
            reached = {file.location.path for file in files}
        except NoFilesError as error:  # the job will fail with it, and show what these folders hold
            reached = set(map(os.path.dirname, error.misses))
        for local in reached:
            self._inside(path, local)

    def _check_output(self, path: str, is_table: bool = False) -> None:
        location = self._locate(path)
        if not location.is_local:
            return
        # `create` writes a numbered name beside the path.
        beside = self._inside(path, location.parent.path)
        for numbered in glob.iglob(glob.escape(f"{beside}/{location.name.partition('.')[0]}") + "*_[0-9]*"):
            self._inside(path, numbered)
        real = self._inside(path, location.path)
        if any(name.startswith(".") for name in real.relative_to(self.folder).parts):
            _refuse(path, "is hidden")
        state = state_folder().resolve()
        if real.is_relative_to(state) and state.is_relative_to(self.folder):
            _refuse(path, "lies in refold's state folder")
        is_folder = os.path.isdir(real) or not (real.suffix or os.path.exists(real))
        if not (
            is_folder or format_of(real.name) or (is_table and real.suffix in registry.installed("sinks"))
        ):
            _refuse(path, "is neither a folder nor a file with the ending of a data format")

    def _check_siblings(self, path: str) -> None:
        """The data names the tables of `normalize`, so all that it could name must be in order."""
        if not (location := self._locate(path)).is_local:
            return
        for stem, ending in {name_parts(location.name), (location.name, "")}:
            before, after = glob.escape(f"{location.parent.path}/{stem}"), glob.escape(ending)
            for sibling in glob.iglob(f"{before}_*{after}"):
                for below in Path(sibling).rglob("*"):
                    self._inside(path, str(below))
                if ending or os.path.isdir(sibling) or os.path.islink(sibling):
                    self._check_output(sibling, is_table=True)

    def _locate(self, path: str) -> Location:
        location = locate_in(self.graph, path)
        if location.is_local:
            self._inside(path, location.path)
        elif not self._is_connection(location.connector.scheme, location.connector.authority):
            _refuse(path, self._no_connection)
        return location

    def _inside(self, path: str, local: str) -> Path:
        if "\0" in local or not os.path.isabs(local):
            _refuse(path, "is not a file's name")
        if not (real := Path(os.path.realpath(local))).is_relative_to(self.folder):
            _refuse(path, "leads out of the served folder")
        return real

    def _is_connection(self, scheme: str, authority: str) -> bool:
        connections = self.graph.profile.connections
        plugins = registry.installed("connectors")
        is_named = authority in connections and authority not in plugins
        if not is_named and not _SERVER_SETTINGS & connections.get(scheme, {}).keys():
            return False
        if scheme in plugins and scheme not in ("http", "fsspec"):
            return True
        # A connection does not say which scheme it is for. Plain HTTP would expose its token, and
        # fsspec has schemes that lead back to this machine's files, so the author must have used this one.
        data = self.pipeline.document.data
        flows = data.get("flows") or {"": data}
        written = [
            self.graph.profile.parameters,
            data.get("parameters"),
            *(f.get("from") for f in flows.values()),
        ]
        return any(f"{text}/".startswith(f"{scheme}://{authority}/") for text in texts_in(written))


def _refuse(path: str, reason: str) -> NoReturn:
    raise ForbiddenPathError(f"a request may not use {without_secrets(path)!r}, which {reason}")
