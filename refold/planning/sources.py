"""Opens a source: chooses its plugin, and learns its schema."""

import datetime as dt
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from msgspec import Struct

from avpath.arrow.needs import EVERYTHING
from avpath.types import is_object, is_union, root_field, walk
from refold.base.pins import pinned
from refold.errors import PipelineError, mistake, mistakes_under
from refold.files.formats import format_options
from refold.files.listing import find_files
from refold.files.source import Files, located
from refold.formats.memory import MemoryReader
from refold.pipeline.model import SourceKeys, Target
from refold.pipeline.scalars import Plain, typed
from refold.planning.endpoints import context_of, plugin_for, plugin_name
from refold.planning.graph import Graph, StepNode
from refold.planning.origins import without_origins
from refold.plugins.format import Inferred
from refold.plugins.source import Source, SourceReader
from refold.plugins.validation import key_names
from refold.storage.location import WEB_SCHEMES, File, Location
from refold.storage.urls import scheme_of


class OpenSource(Struct, frozen=True):
    reader: SourceReader[Any]
    inferred: Inferred

    @classmethod
    def sampled(cls, reader: SourceReader[Any]) -> "OpenSource":
        return cls(reader, reader.infer(full=False))

    def scanned(self) -> "OpenSource":
        return self if self.inferred.final else OpenSource(self.reader, self.reader.infer(full=True))


def open_reader(
    keys: SourceKeys, graph: Graph, as_of: dt.date | None, files: Sequence[File] = ()
) -> SourceReader[Any]:
    """A source of files reads just the `files`, if any are given."""
    if not keys.types:
        return _open(keys, graph, as_of, files)
    from refold.planning.typed_reader import typed_reader
    from refold.schemas.partial import parse_types

    declared = parse_types(keys.types)
    return typed_reader(_open(keys, graph, as_of, files), declared, graph.rejects is not None)


def _open(keys: SourceKeys, graph: Graph, as_of: dt.date | None, files: Sequence[File]) -> SourceReader[Any]:
    if isinstance(keys.inline, SourceReader):  # a frame
        return keys.inline
    declared = declared_schema_of(keys, graph)
    if keys.path is None:
        return _stream_reader(keys, declared, graph) if keys.stream else _memory_reader(keys, declared)
    source, context = source_of(keys, graph), context_of(graph, as_of)
    if isinstance(source, Files):
        return source.open(context, declared, files)
    if keys.incremental is True:
        hint = "name a field that grows with each change, as in `incremental: .updated_at`"
        raise mistake("`incremental: true` is for a source of files", "incremental", hint=hint)
    return source.open(context, declared)


def source_of(keys: SourceKeys, graph: Graph) -> Source:
    """For a source that has a `path`."""
    first, *others = paths = keys.path or [""]
    if others and any(plugin_name("sources", keys.format, path) for path in paths):
        raise mistake("only files are read from several paths", "path", hint="use a `union` step")
    plugin: Source | None = None if others else plugin_for("sources", keys, first, graph)
    kind: type[Files] = Files
    if scheme_of(first) in WEB_SCHEMES:
        from refold.files.web import WebFiles

        kind = WebFiles
    return plugin or kind(
        path=first,
        more_paths=others,
        format=keys.format,
        options=keys.options,
        other_keys=key_names(SourceKeys),
        folder_keys=keys.folder_keys,
        added=_added_next(keys, graph),
    )


def _added_next(source: SourceKeys, graph: Graph) -> set[str]:
    """The fields that an `add` right after the source makes, as in `day: $day` for the folders `day=...`."""
    heads = {node.id for node in graph.sources if node.source == source}
    return {
        name.removeprefix(".")
        for node in graph.nodes.values()
        if isinstance(node, StepNode) and node.kind == "add" and node.inputs[0] in heads
        for name in node.processor.model_dump()["fields"]
    }


def locate_in(graph: Graph, path: str, *at: str | int) -> Location:
    return located(path, context_of(graph), *at)


def declared_schema_of(source: SourceKeys | Target, graph: Graph) -> pa.Schema | None:
    """Every way to name a `schema` is resolved here, for sources and destinations alike."""
    if isinstance(source.declared, SourceKeys):  # a fixture that stands in for this stream
        return (
            _stream_reader(source.declared, declared_schema_of(source.declared, graph), graph)
            .infer(True)
            .schema
        )
    return _named_schema(source.declared, graph, "schema")


def key_schema_of(end: SourceKeys | Target, graph: Graph) -> pa.Schema | None:
    """None for a stream whose keys are plain text or bytes."""
    given = end.options.get("key_schema")
    if given in ("string", "bytes"):
        return None
    if isinstance(given, str) and given.isalpha():
        hint = "a key that is a number in text is a `string`, which a step can cast"
        raise mistake("expected `string`, `bytes`, or a schema as for `schema`", "key_schema", hint=hint)
    return _named_schema(given, graph, "key_schema")


def _named_schema(given: Any, graph: Graph, key: str) -> pa.Schema | None:
    if given is None:
        return None
    if isinstance(given, str):
        return _avro_schema(given, graph, key)
    if not isinstance(given, Mapping):
        raise mistake("expected the path of an .avsc file, `name: type` pairs, or registry://SUBJECT", key)
    from refold.schemas.declared import declared_schema

    with mistakes_under(key):
        return declared_schema(given)


def _avro_schema(name: str, graph: Graph, key: str) -> pa.Schema:
    from avpath.arrow.avro_schema import to_arrow

    if is_registered(name):
        shown, text = name, pinned(name, lambda: _registered(name, graph, key))
    else:
        shown = str(location := locate_in(graph, name, key))
        text = pinned(shown if location.is_local else location.canonical(), lambda: _content(location))
    try:
        return to_arrow(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise mistake(f"{shown} is not an Avro schema: {error}", key) from error


def _content(location: Location) -> bytes:
    with find_files(location)[0].open() as stream:
        return stream.read()


def is_registered(schema: object) -> bool:
    return isinstance(schema, str) and schema.startswith("registry://")


def _registered(url: str, graph: Graph, key: str) -> bytes:
    from refold.storage.schema_registry import CONNECTION, SchemaRegistry

    profile = f"the profile {graph.profile.name!r}"
    try:
        registry = SchemaRegistry.of(graph.profile.connections)
    except PipelineError as error:
        wrong = error.mistakes[0]
        raise mistake(
            f"the `{CONNECTION}` of {profile} is wrong: {wrong.message}", key, hint=wrong.hint
        ) from None
    if registry is None:
        hint = f"give it a connection such as `{CONNECTION}: {{url: ...}}`, or choose another with --profile"
        raise mistake(f"{profile} has no schema registry", key, hint=hint)
    with mistakes_under(key):
        return registry.named(url).text


def stream_schema(source: SourceKeys, declared: pa.Schema, graph: Graph) -> pa.Schema:
    """With the field that its `message` names."""
    if not source.options:
        return declared
    from refold.planning.messages import StreamSource

    options = format_options(StreamSource, source.options, key_names(SourceKeys))
    return options.schema_with(declared, key_schema_of(source, graph))


def _stream_reader(source: SourceKeys, declared: pa.Schema | None, graph: Graph) -> MemoryReader:
    if declared is None:
        raise mistake("a stream needs its `schema`", "stream")
    return MemoryReader(stream_schema(source, declared, graph).empty_table(), f"stream {source.stream}")


def _memory_reader(source: SourceKeys, declared: pa.Schema | None) -> MemoryReader:
    for key in source.options:
        raise mistake(f"`{key}` does not apply to inline records", key)
    if not isinstance(source.inline, list) or not all(isinstance(item, Mapping) for item in source.inline):
        raise mistake("expected a list of records, such as `- {id: 1}`", "inline")
    records = typed(_quoted(source.inline, source) if source.types else source.inline)
    if declared is not None:  # YAML, like JSON, has dates and bytes only as text
        from refold.formats.json.fitting import fitter

        records = list(map(fitter(root_field(declared), EVERYTHING, True), records))
    return MemoryReader.of_records(records, declared, "inline")


def _quoted(records: Any, source: SourceKeys) -> Any:
    """The records with each scalar that has one of the `types` as text, just as it was written."""
    from refold.schemas.partial import ELEMENTS, VALUES, Steps, parse_types

    def quoted(value: Any, steps: Steps) -> Any:
        if isinstance(value, list):
            return [quoted(item, steps) for item in value]
        if isinstance(value, Mapping):
            return {
                key: quoted(item, steps[1:]) if not steps or steps[0] in (key, VALUES) else item
                for key, item in value.items()
            }
        return str(value) if isinstance(value, Plain) and value != "null" and not steps else value

    for each in parse_types(source.types):
        if not is_union(each.field):
            records = quoted(records, tuple(step for step in each.steps if step != ELEMENTS))
    return records


def with_text_declared(schema: pa.Schema, source: SourceKeys) -> pa.Schema:
    """`schema` with the fields of the source's `types` unmarked, so that a declared string is just text."""
    if not source.types:
        return schema
    from refold.schemas.partial import parse_types, with_changed

    return with_changed(
        schema, parse_types(source.types), lambda old, _: without_origins(pa.schema([old])).field(0)
    )


def plugin_sources(graph: Graph) -> Iterator[Source]:
    """Those that are not files, such as tables."""
    for node in graph.sources:
        with suppress(PipelineError):  # the plan reports it
            if node.source.path and not isinstance(source := source_of(node.source, graph), Files):
                yield source


def plugin_places(graph: Graph) -> Iterator[Location]:
    """The files and folders that plugin sources read, which their inputs do not list."""
    for source in plugin_sources(graph):
        with suppress(PipelineError):  # such as the URL of a database
            yield from (locate_in(graph, path) for path in source.reaches())


def names_above_objects(schema: pa.Schema) -> frozenset[str]:
    """The fields that lead to JSON objects which are held as maps."""
    fields = walk(root_field(schema))
    return frozenset(name for route, field in fields if is_object(field) for name in route) - {"*"}
