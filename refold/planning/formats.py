"""Picks an endpoint's format and checks its options."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from avpath.errors import did_you_mean
from refold.errors import PipelineError, mistake
from refold.formats.endings import FORMATS, format_of
from refold.pipeline.model import Endpoint
from refold.pipeline.validation import key_names, validate
from refold.plugins.component import Component

Options = TypeVar("Options", bound=Component)


def format_name(endpoint: Endpoint, file_names: Iterable[str]) -> str:
    if endpoint.format is not None:
        name = format_of(f"file.{endpoint.format}")
        if name is None or "." in endpoint.format:
            hint = did_you_mean(endpoint.format, FORMATS)
            raise mistake(f"unknown format {endpoint.format!r}", "format", hint=hint)
        return name
    found = {format_of(name): name for name in file_names}
    if None in found:
        hint = f"set `format` to one of {', '.join(FORMATS)}"
        raise mistake(f"the ending of {found[None]!r} does not say what format it has", "path", hint=hint)
    if found.keys() == {"json", "jsonl"}:
        return "jsonl"
    if len(found) > 1:
        hint = "pick the files of one format with a glob, such as *.avro"
        raise mistake(f"the files differ in format: {', '.join(found.values())}", "path", hint=hint)
    return str(next(iter(found)))


def format_options(model: type[Options], options: Mapping[str, Any], other_keys: Iterable[str]) -> Options:
    """`other_keys` stand beside the options in the file, so a misspelt key may be meant as one of them."""
    try:
        return validate(model, options)
    except PipelineError as error:
        known = [*key_names(model), *other_keys]
        raise PipelineError(
            replace(found, hint=did_you_mean(found.text, known))
            if found.text and found.at == (found.text,)
            else found
            for found in error.mistakes
        ) from None
