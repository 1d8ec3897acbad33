"""Picks an endpoint's format and checks its options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from avpath.errors import did_you_mean
from refold.errors import PipelineError, mistake
from refold.formats.endings import ending_of, format_of
from refold.plugins import registry
from refold.plugins.component import Component
from refold.plugins.validation import key_names, validate
from refold.storage.location import File

Options = TypeVar("Options", bound=Component)


def format_of_files(given: str | None, files: Sequence[File], has_delimiter: bool) -> str:
    """Where an ending names no format, the first bytes may."""
    names = [file.location.name for file in files]
    if given or all(map(format_of, names)):
        return format_name(given, names)
    from refold.files.sniffing import TEXT_ENDINGS, TEXT_TABLES, sniffed

    found: dict[str | None, str] = {}
    by_ending: dict[str, str | None] = {}
    for file, name in zip(files, names, strict=True):
        ending = ending_of(name)
        if format_of(name):
            found[format_of(name)] = name
        elif file.size:
            # A stray file fails in the reader of any other format, but would pass for a table of text.
            if ending in TEXT_ENDINGS or ending not in by_ending:
                by_ending[ending] = sniffed(file, has_delimiter)
            found[by_ending[ending]] = name
    only = _only_format(found or {None: names[0]})
    return TEXT_TABLES.get(only, only)


def format_name(given: str | None, file_names: Iterable[str], side: registry.Kind = "sources") -> str:
    if given is not None:
        name = given if given in registry.names("formats") else format_of(f"file.{given}")
        if name is None or "." in given:
            hint = did_you_mean(given, _choices(side))
            raise mistake(f"unknown format {given!r}", "format", hint=hint)
        return name
    return _only_format({format_of(name): name for name in file_names}, side)


def _choices(side: registry.Kind) -> list[str]:
    formats = registry.models("formats").items()
    return [*(name for name, format in formats if format.writes or side == "sources"), *registry.names(side)]


def _only_format(found: Mapping[str | None, str], side: registry.Kind = "sources") -> str:
    """`found` has a file's name for each format."""
    if None in found:
        hint = f"set `format` to one of {', '.join(_choices(side))}"
        if len(found) > 1:
            hint = f"pick the files of one format with a glob, such as *.csv, or {hint}"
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
