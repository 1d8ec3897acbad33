"""The JSON Schema of a pipeline file, for editors, made from the models of what is installed."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from refold.files.layout import Layout
from refold.files.paging import Api
from refold.files.parameters import DateParameter, PatternParameter
from refold.formats.endings import input_formats, output_formats
from refold.pipeline.includes import step_kinds, step_model
from refold.pipeline.model import Flow, PipelineFile, SourceKeys, Target
from refold.pipeline.parameters import Variable
from refold.planning.messages import StreamSource, StreamTarget
from refold.plugins import registry
from refold.plugins.processor import Processor

Schema = dict[str, Any]
_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}
_LEVELS_SPELLED_OUT = 2  # of a setting that holds its own kind, as `each` does


def pipeline_schema() -> Schema:
    readers: list[Any] = [Api, *input_formats().values(), *registry.models("sources").values()]
    writers: list[Any] = [Layout, *output_formats().values(), *registry.models("sinks").values()]
    parameter_kinds = [model_schema(model) for model in (Variable, DateParameter, PatternParameter)]
    flow_keys = {
        "from": _reference("source"),
        "steps": {"type": ["array", "null"], "items": _reference("step")},
        "to": _one_or_list(_reference("destination")),
    }
    file_keys = {
        "parameters": {"additionalProperties": {"anyOf": [_SCALAR, {"type": "array"}, *parameter_kinds]}},
        "flows": {"additionalProperties": _with_keys(model_schema(Flow), flow_keys)},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_with_keys(model_schema(PipelineFile), flow_keys | file_keys),
        "$defs": {
            "source": _one_or_list(_endpoint(SourceKeys, [*readers, StreamSource])),
            "destination": _endpoint(Target, [*writers, StreamTarget]),
            "step": _step(),
        },
    }


def model_schema(model: type[BaseModel]) -> Schema:
    """With nothing left to look up, and as lenient as a pipeline file, in which every scalar is text."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    del schema["title"]
    return {key: _as_typed_in_yaml(part, definitions) for key, part in schema.items()}


def _as_typed_in_yaml(part: Any, definitions: Schema, entered: tuple[str, ...] = ()) -> Any:
    if isinstance(part, list):
        return [_as_typed_in_yaml(item, definitions, entered) for item in part]
    if not isinstance(part, dict):
        return part
    if reference := part.get("$ref"):
        if entered.count(reference) == _LEVELS_SPELLED_OUT:
            return {"type": "object"}
        part = definitions[reference.rpartition("/")[2]] | {k: v for k, v in part.items() if k != "$ref"}
        entered = (*entered, reference)
    schema = {
        "anyOf" if key == "oneOf" else key: _as_typed_in_yaml(value, definitions, entered)
        for key, value in part.items()
        if not (key == "title" and isinstance(value, str))
    }
    kind = schema.get("type")
    if kind == "string" and "enum" not in schema:
        return schema | _SCALAR
    if kind in ("integer", "number", "boolean"):
        return schema | {"type": [kind, "string"], "pattern": r"\$\{"}
    if kind == "object" and len(required := schema.get("required", ())) == 1:
        return {"anyOf": [schema, schema["properties"][required[0]]]}  # the short form
    if kind == "array":  # a list may be given as its only item
        outer = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return outer | {"anyOf": [schema, schema.get("items", {})]}
    return schema


def _step() -> Schema:
    steps = {name: _processor(step_model(name)) for name in step_kinds()}
    return {
        "type": "object",
        "properties": {
            "name": _SCALAR | {"description": "Names the step in messages and previews."},
            **steps,
        },
        "additionalProperties": False,
        "oneOf": [{"required": [name]} for name in steps],
    }


def _processor(model: type[Processor]) -> Schema:
    schema = model_schema(model)
    for key, setting in schema.get("properties", {}).items():
        if setting.get("type") == "object" and _takes_a_list(model, key):
            about = {"description": setting.get("description", "")}
            schema["properties"][key] = about | {"anyOf": [setting, _one_or_list({"type": "string"})]}
    if model.shorthand is None:
        return schema
    short = schema["properties"][model.shorthand]
    about = {"description": schema["description"]}
    return short | about if model.only_shorthand else about | {"anyOf": [short, schema]}


def _takes_a_list(model: type[Processor], key: str) -> bool:
    """As `by: [.a]` stands for `by: {a: .a}`. A validator allows that, so only a trial shows it."""
    try:
        model.model_validate([".a"] if model.only_shorthand else {key: [".a"]})
    except ValidationError as error:
        return all(found["loc"][:1] != (key,) for found in error.errors())
    return True


def _endpoint(model: type[BaseModel], options: Sequence[type[BaseModel]]) -> Schema:
    schema: Schema = model_schema(model) | {"additionalProperties": False}
    variants: dict[str, list[Schema]] = {}
    for other in options:
        for key, option in model_schema(other).get("properties", {}).items():
            if key != "path" and option not in variants.setdefault(key, []):
                variants[key].append(option)
    schema["properties"] |= {
        key: some[0] if len(some) == 1 else {"anyOf": some} for key, some in variants.items()
    }
    return {"anyOf": [{"type": "string"}, schema]}


def _with_keys(schema: Schema, keys: Schema) -> Schema:
    return schema | {
        "properties": {key: own | keys.get(key, {}) for key, own in schema["properties"].items()}
    }


def _reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_list(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}
