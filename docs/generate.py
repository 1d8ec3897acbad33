"""Writes docs/reference from the models and declarations: `make docs`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from avpath import functions
from avpath.functions.declaration import Function
from refold.files.layout import Layout
from refold.files.parameters import DateParameter, PatternParameter
from refold.formats.endings import input_formats, output_formats
from refold.pipeline.includes import step_kinds, step_model
from refold.pipeline.model import PipelineFile, SourceKeys, Target
from refold.pipeline.parameters import Variable
from refold.pipeline.profiles import ProfileSettings
from refold.planning.json_schema import pipeline_schema
from refold.planning.messages import StreamSource, StreamTarget
from refold.plugins import registry
from refold.plugins.validation import models_in
from refold.storage.schema_registry import RegistrySettings
from refold.streams.log import Retention
from refold.testing.cases import Case

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by `make docs` from the source code. -->"


def pages() -> dict[str, str]:
    return {
        "steps.md": _page("Steps", _steps()),
        "functions.md": _page("Functions", _functions()),
        "settings.md": _page("Settings", _settings()),
        "pipeline.schema.json": json.dumps(pipeline_schema(), indent=1, ensure_ascii=False) + "\n",
    }


def _page(title: str, blocks: Iterator[str]) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def _steps() -> Iterator[str]:
    names = sorted(step_kinds())
    yield " · ".join(f"[{name}](#{name})" for name in names)
    for name in names:
        model = step_model(name)
        yield from (f"## {name}", inspect.getdoc(model) or "")
        yield "```yaml\n- " + model.example.strip().replace("\n", "\n  ") + "\n```"
        if not model.only_shorthand:
            yield _keys(model)
            yield f"A value that is not a mapping stands for `{model.shorthand}`." if model.shorthand else ""


def _functions() -> Iterator[str]:
    yield (
        "Null in gives null out, unless a function says otherwise. A function of single values that is given "
        "an array, or a path with many values, is applied to each."
    )
    for title, members in functions.families().items():
        yield f"- **{title}**: " + ", ".join(f"[{member.name}](#{member.name})" for member in members)
    for title, members in functions.families().items():
        yield f"## {title}"
        for member in members:
            yield from (f"### {member.name}", f"`{_signature(member)}`", inspect.getdoc(member.bind) or "")
            rows = [
                (e.expression, json.dumps(e.record, ensure_ascii=False, default=str), e.result)
                for e in member.examples
            ]
            yield _table(("Expression", "On the record", "Gives"), [map(_code, row) for row in rows])


def _signature(function: Function) -> str:
    def shown(parameter: inspect.Parameter) -> str:
        if parameter.kind is parameter.VAR_POSITIONAL:
            return f"{parameter.name}..."
        return parameter.name if parameter.default is parameter.empty else f"[{parameter.name}]"

    return f"{function.name}({', '.join(map(shown, inspect.signature(function.bind).parameters.values()))})"


def _settings() -> Iterator[str]:
    sections: dict[str, type[BaseModel]] = {
        "Pipeline file": PipelineFile,
        "Source": SourceKeys,
        "Destination": Target,
        "Layout of a destination": Layout,
        "Reading a stream": StreamSource,
        "Writing a stream": StreamTarget,
        **{
            f"Reading {name}": model for name, model in (input_formats() | registry.models("sources")).items()
        },
        **{f"Writing {name}": model for name, model in (output_formats() | registry.models("sinks")).items()},
        "Parameter": Variable,
        "Date parameter": DateParameter,
        "Pattern parameter": PatternParameter,
        "Test case": Case,
        "Run profile": ProfileSettings,
        **{f"Engine {name}": registry.load("engines", name) for name in registry.installed("engines")},
    }
    connectors = {
        registry.load("connectors", name): name for name in reversed(registry.installed("connectors"))
    }
    sections |= {f"Connection {name}": model for model, name in reversed(connectors.items())}
    sections |= {
        f"Connection {name}": registry.load("brokers", name) for name in registry.installed("brokers")
    }
    sections["Connection schema_registry"] = RegistrySettings
    sections["Connection streams"] = Retention
    for title, model in sections.items():
        if keys := _keys(model):
            yield from (f"## {title}", inspect.cleandoc(model.__doc__ or ""), keys)


def _keys(model: type[BaseModel]) -> str:
    rows = list(_rows(model, ""))
    return _table(("Key", "Default", "Meaning"), rows) if rows else ""


def _rows(model: type[BaseModel], prefix: str) -> Iterator[tuple[str, str, str]]:
    for name, field in model.model_fields.items():
        if name not in ("scheme", "authority"):
            key = prefix + (field.alias or name)
            choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
            yield (
                f"`{key}`",
                _default(field),
                f"{field.description} {f'One of {choices}.' if choices else ''}".strip(),
            )
            for inner in dict.fromkeys(models_in(field.annotation)):
                yield from _rows(inner, f"{key}.")


def _choices(annotation: Any) -> list[str]:
    return [c for part in get_args(annotation) for c in ([part] if isinstance(part, str) else _choices(part))]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default in (None, [], {}, (), "") else f"`{json.dumps(default, default=str)}`"


def _code(text: str) -> str:
    return "" if text == "{}" else f"`{text}`"


def _table(header: tuple[str, ...], rows: Any) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for file_name, text in pages().items():
        (REFERENCE / file_name).write_text(text, encoding="utf-8")
