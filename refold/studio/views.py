"""What the page shows of a draft: its graph, its mistakes and the selected node's settings."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

import avpath
from avpath import types
from refold.base.redaction import without_secrets
from refold.errors import Mistake, PipelineError
from refold.pipeline.document import Document
from refold.planning.graph import Graph
from refold.schemas.tree import type_label
from refold.studio.catalog import format_for, step_title
from refold.studio.draft import Draft
from refold.studio.fields import schema_fields
from refold.studio.layout import lay_out
from refold.studio.outline import HEADER_KEYS, Box, Outline, as_list
from refold.studio.suggestions import correction, declared_type, record_arrays
from refold.studio.wire import to_wire
from refold.studio.yaml_anchors import inherited_keys

View = dict[str, Any]


def pipeline_view(draft: Draft) -> View:
    outline, places = draft.outline, lay_out(draft.outline)
    return {
        "name": draft.pipeline.name,
        "header": to_wire({key: draft.data[key] for key in HEADER_KEYS if key in draft.data}),
        "parameters": draft.graph.parameters.texts,
        "flows": list(outline.flows),
        "isStreaming": draft.is_streaming,
        "isWaiting": draft.is_waiting,
        "boxes": [_box_view(box, places[box.id], draft) for box in outline.boxes.values()],
        "arrows": outline.arrows,
        "mistakes": [mistake_view(found, draft.pipeline.document, outline) for found in draft.mistakes],
    }


def mistake_view(found: Mistake, document: Document | None = None, outline: Outline | None = None) -> View:
    """`at` leads from the node's settings, in their long form, or else from the top of the file."""
    box = outline.holder_of(found.at) if outline else None
    at = found.at[len(box.value_at) :] if box else found.at
    if box and box.kind and box.shorthand:
        at = (box.shorthand, *at)
    is_blank = found.text == "" or bool(box and box.kind and not box.value)
    other_file = found.place if document and found.place and found.place.file != document.file else None
    found = document.locate(found) if document else found
    where = f"in {Path(other_file.file).name}, line {other_file.line}: " if other_file else ""
    return {
        "node": box and box.id,
        "at": at,
        "message": without_secrets(where + found.message),
        "hint": found.hint,
        "text": found.text,
        "position": found.position,
        "line": found.place.line if found.place and not other_file else None,
        "correction": correction(found, document) if document and not other_file else None,
        "isUnfinished": is_blank or found.is_missing,
    }


def node_view(draft: Draft, box: Box, with_fields: bool) -> View:
    before = draft.schema_at(draft.outline.input_of(box.id))
    found = before if box.role == "destination" else draft.undeclared_schema(box.id)
    root = None if found is None else types.root_field(found)
    return {
        "id": box.id,
        "foundSchema": root and to_wire(declared_type(root)),
        "recordArrays": record_arrays(root) if root else [],
        "settings": to_wire(box.settings),
        "inherited": [] if box.shorthand else inherited_keys(draft.pipeline.document.text, box.value_at),
        "name": box.name,
        "format": _format(box, draft.graph),
        "fields": None if before is None or not with_fields else schema_fields(before),
        "types": [] if before is None or box.role != "step" else list(_result_types(draft, box, before)),
    }


def _box_view(box: Box, place: tuple[int, int], draft: Draft) -> View:
    title, detail = _step_labels(box) if box.role == "step" else _endpoint_labels(box, draft.graph)
    span = draft.pipeline.document.keys.get(box.at) or draft.pipeline.document.values.get(box.at)
    return {
        "id": box.id,
        "flow": box.flow,
        "role": box.role,
        "kind": box.kind or next((key for key in ("stream", "flow") if key in box.settings), box.role),
        "title": title,
        "detail": detail,
        "column": place[0],
        "row": place[1],
        "line": span and draft.pipeline.document.text.count("\n", 0, span.start) + 1,
        "takesFlows": box.role == "step" and box.kind != "filter" and bool(box.flow_keys),
        "stream": None if box.role == "step" else box.settings.get("stream"),
    }


def _step_labels(box: Box) -> tuple[str, str]:
    title = step_title(box.kind) or "Step"
    if box.name:
        return box.name, title
    first = next(iter(box.settings.values()), None)
    items = first if isinstance(first, dict) else as_list(first)
    parts = (next(iter(item), "") if isinstance(item, dict) else item for item in items)
    return title, ", ".join(map(str, parts))[:200]


def _endpoint_labels(box: Box, graph: Graph) -> tuple[str, str]:
    if box.role == "source" and box.written is None:
        return "Other records", "from a filter"
    for key in ("stream", "flow"):
        if key in box.settings:
            return str(box.settings[key] or key.capitalize()), key
    if "inline" in box.settings:
        return "Inline records", f"{len(as_list(box.settings['inline']))} records"
    folder, name = posixpath.split(without_secrets(_path(box, graph)).rstrip("/"))
    if isinstance(table := box.settings.get("table"), str) and table:
        return table, posixpath.join(folder, name)
    return name or box.role.capitalize(), f"{folder}/" if folder else _format(box, graph) or ""


def _path(box: Box, graph: Graph) -> str:
    path = str(next(iter(as_list(box.settings.get("path"))), ""))
    with suppress(PipelineError):
        return str(graph.parameters.fill(path, keep=graph.parameters.per_file))
    return path


def _format(box: Box, graph: Graph) -> str | None:
    return format_for(box.role, box.settings.get("format"), _path(box, graph))


def _result_types(draft: Draft, box: Box, before: pa.Schema) -> Iterator[tuple[list[str | int], str]]:
    """The type of each expression. Each is compiled alone, so that a wrong one leaves the others theirs."""
    values = draft.graph.parameters.values
    after = draft.schema_at(box.id) if box.id in draft.plan.steps else None
    for setting, value in box.settings.items():
        items = value.items() if isinstance(value, dict) else enumerate(as_list(value))
        for key, text in items:
            if str(key).startswith((".", "$")):  # the value is not read against the record
                label = _type_of(key, after, values, of_each=True)
            elif not (label := _type_of(text, before, values)) and isinstance(key, str):
                label = _type_of(f".{key}", after, values)  # an aggregate is no expression, but names a field
            if label:
                yield [setting, key], label


def _type_of(
    text: Any, schema: pa.Schema | None, values: Mapping[str, Any], of_each: bool = False
) -> str | None:
    with suppress(avpath.PathError):
        if schema is not None and isinstance(text, str):
            result = avpath.compile_expression(text, schema, values)
            return type_label(types.member(result.field) if of_each and result.many else result.field)
    return None
