"""Checks settings against their model, and words what pydantic finds."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from avpath.errors import PathError, did_you_mean
from refold.errors import Keys, Mistake, PipelineError

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "string_type": "text",
    "dict_type": "a mapping of `key: value` lines",
    "model_type": "a mapping of `key: value` lines",
    "list_type": "a list of `- item` lines",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def validate(model: type[Model], data: Any) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise PipelineError(_mistake(model, detail) for detail in error.errors()) from None


def key_names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _mistake(model: type[BaseModel], detail: ErrorDetails) -> Mistake:
    at: Keys = tuple(key for key in detail["loc"] if not _is_label(key))
    kind, given = detail["type"], detail["input"]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, PathError):
        return Mistake(cause.message, at, cause.hint, cause.text, cause.position, cause=cause)
    if kind == "extra_forbidden":
        key = str(at[-1])
        return Mistake(f"unknown key {key!r}", at, did_you_mean(key, _keys_at(model, at[:-1])), key)
    if kind == "missing":
        return Mistake(f"`{at[-1]}` is missing", at, is_missing=True)
    if kind == "literal_error":
        return Mistake(f"expected {detail['ctx']['expected']}, not {given!r}", at)
    if kind == "too_short" and not given:
        return Mistake("this cannot be empty", at)
    if kind in _EXPECTED:
        needs_quotes = kind == "string_type" and isinstance(given, Mapping | list)
        hint = "text that starts with { or [, or holds `: `, needs 'single quotes'" if needs_quotes else None
        return Mistake(f"expected {_EXPECTED[kind]}, not {_describe(given)}", at, hint)
    return Mistake(str(cause) if cause else detail["msg"][0].lower() + detail["msg"][1:], at, cause=cause)


def _describe(given: Any) -> str:
    if isinstance(given, Mapping | list):
        return "a list" if isinstance(given, list) else "a mapping"
    return "nothing" if given is None else repr(given)


def _keys_at(model: type[BaseModel], at: Keys) -> list[str]:
    for key in at:
        fields = dict(zip(key_names(model), model.model_fields.values(), strict=True))
        if key in fields:
            model = next(models_in(fields[str(key)].annotation), model)
    return key_names(model)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def _is_label(key: str | int) -> bool:
    """pydantic names the member of a union, or a mapping's key, as if it were a key."""
    return isinstance(key, str) and key.endswith("]") and not key.startswith((".", "$", "^", "("))
