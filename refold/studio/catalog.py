"""The components on offer, each with the JSON Schema that its form is made from."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel

from avpath import functions
from refold.errors import PipelineError
from refold.files.layout import Layout
from refold.files.paging import Api
from refold.files.parameters import DateParameter, PatternParameter
from refold.formats.endings import format_of, input_formats, output_formats
from refold.pipeline.includes import step_model
from refold.pipeline.model import PipelineFile, SourceKeys, Target
from refold.pipeline.parameters import Variable
from refold.pipeline.step_hints import FOREIGN_NAMES
from refold.pipeline.yaml_text import parse_document
from refold.planning.endpoints import Side, plugin_name
from refold.planning.messages import StreamSource, StreamTarget
from refold.plugins import registry
from refold.plugins.processor import Processor

Schema = dict[str, Any]

# Steps that are not listed come from plugins.
_GROUPS = {
    "Fields": ("field_selector", "add", "update", "rename", "drop", "flatten"),
    "Records": ("filter", "explode", "sort", "distinct", "limit", "expect"),
    "Combine": ("join", "union", "aggregate", "window", "time_window", "pivot", "unpivot"),
    "Code": ("sql", "python", "include"),
}
_COMPUTING = ("update", "add")  # the palette finds these by the name of any function


def catalog() -> dict[str, Any]:
    groups = {kind: group for group, kinds in _GROUPS.items() for kind in kinds}
    kinds = [*groups, *(kind for kind in registry.installed("processors") if kind not in groups)]
    return {
        "steps": [
            _step(kind, model, groups.get(kind, "Plugins")) for kind in kinds if (model := processor(kind))
        ],
        "source": form_schema(SourceKeys),
        "destination": form_schema(Target),
        "layout": form_schema(Layout),
        "streams": form_schemas({"source": StreamSource, "destination": StreamTarget}),
        "api": form_schema(Api),
        "tables": [*registry.names("sources"), *registry.names("sinks")],
        "reading": form_schemas({**input_formats(), **registry.models("sources")}),
        "writing": form_schemas({**output_formats(), **registry.models("sinks")}),
        "pipeline": form_schema(PipelineFile),
        "parameters": form_schemas({"value": Variable, "date": DateParameter, "pattern": PatternParameter}),
    }


def format_for(role: str, given: Any, path: str) -> str | None:
    """The name in `reading` or `writing` whose settings an endpoint has."""
    side: Side = "sources" if role == "source" else "sinks"
    if not (plugin := plugin_name(side, given and str(given), path)):
        return format_of(f".x.{given}" if given else path)
    points = registry.installed(side)
    same = (name for name in registry.names(side) if points[name].value == points[plugin].value)
    return max(same, key=len, default=None)


@cache
def processor(kind: str) -> type[Processor] | None:
    """None for a step that is unknown or cannot be loaded, which the plan reports as a mistake."""
    try:
        return step_model(kind)
    except PipelineError:
        return None


def step_title(kind: str) -> str:
    return "SQL" if kind == "sql" else kind.replace("_", " ").capitalize()


def flow_keys(model: type[Processor]) -> dict[str, bool]:
    """The settings that name flows, and whether each takes a list of them."""
    settings = form_schema(model).get("properties", {})
    return {
        key: "items" in own for key, own in settings.items() if own.get("items", own).get("format") == "flow"
    }


def form_schemas(models: Mapping[str, type[BaseModel]]) -> dict[str, Schema]:
    return {name: form_schema(model) for name, model in models.items()}


@cache
def form_schema(model: type[BaseModel]) -> Schema:
    """With references looked up, and `T | None` as `T`: a setting that is left empty is not written."""
    schema = model.model_json_schema()
    return dict(_plain(schema, schema.pop("$defs", {}), ()))


def _plain(part: Any, definitions: Schema, entered: tuple[str, ...]) -> Any:
    if isinstance(part, list):
        return [_plain(item, definitions, entered) for item in part]
    if not isinstance(part, dict):
        return part
    choices = [choice for choice in part.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        part = choices[0] | {key: value for key, value in part.items() if key != "anyOf"}
    if isinstance(reference := part.get("$ref"), str):
        target = {} if reference in entered else definitions[reference.rpartition("/")[2]]
        part, entered = target | {k: v for k, v in part.items() if k != "$ref"}, (*entered, reference)
    return {key: _plain(value, definitions, entered) for key, value in part.items()}


def _step(kind: str, model: type[Processor], group: str) -> dict[str, Any]:
    paragraphs = [" ".join(part.split()) for part in inspect.cleandoc(model.__doc__ or "").split("\n\n")]
    return {
        "kind": kind,
        "title": step_title(kind),
        "group": group,
        "summary": paragraphs[0],
        "details": paragraphs[1:],
        "words": [*FOREIGN_NAMES.get(kind, "").split(), *(functions.names() if kind in _COMPUTING else ())],
        "example": model.example.strip(),
        "essentials": _keys_in_example(kind, model),
        "schema": form_schema(model),
    }


def _keys_in_example(kind: str, model: type[Processor]) -> list[str]:
    """What a step's author chose to show is what its users need first."""
    with suppress(PipelineError, KeyError, TypeError):
        value = parse_document(model.example, "").data[kind]
        return [model.shorthand or ""] if model.is_short_form(value) else list(value)
    return []
