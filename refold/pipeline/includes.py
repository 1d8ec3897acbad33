"""A list of steps in another file, included with parameters."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from pydantic import BeforeValidator, Field

from avpath.errors import Suggestion, did_you_mean
from avpath.evaluation.constants import Untyped
from refold.base.pins import pinned
from refold.errors import Keys, Mistake, PipelineError, RunError, mistake
from refold.pipeline.document import Document
from refold.pipeline.model import Settings
from refold.pipeline.parameters import Parameters, Variable, declaration, is_secret, resolve_parameters
from refold.pipeline.validation import Mistakes
from refold.plugins import registry
from refold.plugins.binding import Binding
from refold.plugins.component import Component
from refold.plugins.processor import Processor, RowStep

INCLUDE = "include"
_PASSED_ON = re.compile(r"\$([A-Za-z_]\w*)", re.ASCII)


def _fixed_path(path: Any) -> Any:
    if isinstance(path, str) and "${" in path:
        raise ValueError("no parameter may choose the steps that run: write the file's path out")
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class Include(Processor):
    """Runs the steps of another file, which has `steps` and may declare `parameters`.

    Those steps see only that file's parameters. A value such as `$region` passes one of this file's on.
    """

    shorthand = "path"
    example = "include:\n  path: steps/clean.yaml\n  parameters: {least: 10}"

    path: Annotated[str, BeforeValidator(_fixed_path)] = Field(
        min_length=1, description="A local file, from the folder of this one."
    )
    parameters: Settings = Field(default={}, description="A value for each parameter of that file.")

    def bind(self, schema: pa.Schema, binding: Binding) -> RowStep:
        """The included steps are nodes before this one, which marks their end."""
        return RowStep(schema, lambda batch: batch, lambda needs: needs)


class StepsFile(Component):
    """Steps that pipelines include."""

    name: str | None = Field(default=None, description="What the steps are called.")
    description: str | None = Field(default=None, description="What they are for.")
    parameters: Settings = Field(default={}, description="Each parameter's default, or its settings.")
    steps: list[Any] = Field(description="Each has one processor and an optional `name`.")


def step_kinds() -> list[str]:
    return [*registry.installed("processors"), INCLUDE]


def step_model(kind: str) -> type[Processor]:
    model: type[Processor] = Include if kind == INCLUDE else registry.load("processors", kind)
    return model


class StepScope(Struct, frozen=True):
    """The file that some steps are written in, and the parameters that they see."""

    document: Document
    folder: Path
    parameters: Parameters
    aliases: Mapping[str, str] = {}  # parameters that stand for a value which only the run knows
    outer: "StepScope | None" = None
    at: Keys = ()  # of its `include`: the keys in its file count as lying below these

    def placed(self, found: Mistake) -> Mistake:
        """A mistake of an included file, with its place there and the places that led to the file."""
        if self.outer is None or found.included_from:
            return found
        places, scope = [], self
        while outer := scope.outer:
            places.append(outer.document.locate(Mistake("", scope.at[len(outer.at) :])).place)
            scope = outer
        own = self.document.locate(replace(found, at=found.at[len(self.at) :] or ("steps",)))
        return replace(found, place=own.place, included_from=tuple(filter(None, places)))

    def read(self, include: Include) -> Document:
        from refold.pipeline.yaml_text import parse_document

        path = Path(self.document.file).parent / include.path if self.outer else self.folder / include.path
        files, scope = [path], self
        while scope.outer:
            files.insert(0, Path(scope.document.file))
            if os.path.realpath(files[0]) == os.path.realpath(path):
                raise mistake(f"the files include each other: {' -> '.join(f.name for f in files)}", "path")
            scope = scope.outer
        return parse_document(pinned(str(path), lambda: self._text(include, path)).decode(), str(path))

    def _text(self, include: Include, path: Path) -> bytes:
        from refold.pipeline.yaml_text import read_text

        if not os.path.isfile(path):
            beside = [str(Path(include.path).with_name(each.name)) for each in path.parent.glob("*.y*ml")]
            hint = did_you_mean(include.path, beside) or f"the path starts at {self.folder}"
            raise PipelineError([Mistake(f"there is no file {include.path}", ("path",), hint, include.path)])
        try:
            return read_text(path).encode()
        except RunError as error:
            raise mistake(str(error), "path") from None

    def given(
        self, include: Include, declared: Mapping[str, Any], of_the_run: Collection[str]
    ) -> tuple[Parameters, dict[str, str]]:
        """The parameters and aliases of the included file. Mistakes lie in the `include`."""
        own, mistakes = self.parameters, Mistakes()
        resolved, aliases = Parameters(), {}
        for name in include.parameters.keys() - declared.keys():
            message = f"{include.path} has no parameter {name!r}"
            mistakes.append(Mistake(message, ("parameters", name), did_you_mean(name, declared), name))
        for name, settings in declared.items():
            written, variable = include.parameters.get(name), declaration(settings)
            assert isinstance(variable, Variable)
            passed = _PASSED_ON.fullmatch(written) if isinstance(written, str) else None
            with mistakes.under("parameters", name):
                if passed and passed[1] not in own.values:
                    aliases[name] = self._alias(passed[1], of_the_run)
                    continue
                if passed:
                    value = own.values[passed[1]]
                elif isinstance(written, str) and _PASSED_ON.fullmatch(written[1:]) and written[0] == "$":
                    value = written[1:]
                else:
                    value = variable.default if written is None else own.fill(written)
                if value is None:
                    hint = f"give it beside `path`, as `parameters: {{{name}: VALUE}}`"
                    raise mistake(f"the parameter {name!r} of {include.path} has no value", hint=hint)
                text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
                hidden = is_secret(name, settings) or own.without_secret_values(text) != text
                if passed and "type" not in variable.model_fields_set:
                    resolved.values[name] = value  # with the type that it has here
                else:
                    resolved.values[name] = variable.value_of(_as_text(value) if passed else value, hidden)
                resolved.texts[name] = text
                resolved.secret_names.update([name] * hidden)
        if mistakes:
            raise PipelineError(mistakes)
        return resolved, aliases

    def _alias(self, name: str, of_the_run: Collection[str]) -> str:
        if name in self.aliases or name in of_the_run:
            return self.aliases.get(name, name)
        hint = did_you_mean(name, [*self.parameters.values, *self.aliases, *of_the_run], "${}")
        hint = hint if isinstance(hint, Suggestion) else f"declare it, or write $${name} for that text"
        raise PipelineError([Mistake(f"there is no parameter ${name}", hint=hint, text=f"${name}")])


def _as_text(value: Any) -> Any:
    return list(map(_as_text, value)) if isinstance(value, list) else Untyped(value)


def steps_file(document: Document) -> StepsFile:
    """Mistakes lie in `document`."""
    if not isinstance(document.data, dict):
        raise mistake("an included file has the key `steps`, and may have `parameters`")
    mistakes = Mistakes()
    file = mistakes.validate_known(StepsFile, document.data)
    for name, settings in file.parameters.items() if file else ():
        with mistakes.under("parameters", name):
            if not isinstance(variable := declaration(settings), Variable):
                raise mistake("only a pipeline's own parameter can stand for a part of a path")
        if not mistakes and isinstance(variable, Variable) and variable.default is not None:
            with mistakes.under():
                resolve_parameters({name: settings}, {}, {})
    if mistakes or file is None:
        raise PipelineError(mistakes)
    return file
