"""The keys of a pipeline file. Steps and format options have models of their own."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from msgspec import Struct
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from refold.base.durations import Period
from refold.plugins.binding import ExpressionText
from refold.plugins.component import Component, one_or_list

# The name of the flow that a file has at its top level.
MAIN_FLOW = "main"


def _or_empty_list(value: Any) -> Any:
    return [] if value is None else value


def _or_empty_mapping(value: Any) -> Any:
    return {} if value is None else value


def _stream_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
        raise ValueError("a stream's name has letters, digits, `.`, `_` and `-`, and starts with no mark")
    return name


class Percentage(Struct, frozen=True):
    percent: Decimal


def reject_limit(given: object) -> int | Percentage:
    """Raises `ValueError` unless it is a count, a percentage or a fraction."""
    text = str(given).replace(" ", "")
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if re.fullmatch(r"[0-9]*\.?[0-9]+%?", text):
        percent = Decimal(text[:-1]) if text.endswith("%") else Decimal(text).scaleb(2)
        if percent <= 100:
            return Percentage(percent)
    raise ValueError(f"{given!r} is neither a count, such as 100, nor a share, such as 5%")


Settings = Annotated[dict[str, Any], BeforeValidator(_or_empty_mapping)]


def _key_parts(value: Any) -> dict[str | int, Any]:
    return dict(value if isinstance(value, Mapping) else enumerate(one_or_list(value)))


# One expression, a list of them, or `name: expression` pairs; those without a name are under their position.
Key = Annotated[
    dict[str | int, ExpressionText],
    Field(min_length=1),
    BeforeValidator(
        _key_parts, json_schema_input_type=ExpressionText | list[ExpressionText] | dict[str, ExpressionText]
    ),
]


class Flow(Component):
    """Records from one source, through steps, to any number of destinations."""

    source: Any = Field(default=None, alias="from", description="A path, a URL or a source's settings.")
    steps: Annotated[list[Any], BeforeValidator(_or_empty_list)] = Field(
        default=[], description="Each has one processor and an optional `name`."
    )
    to: Any = Field(default=None, description="A path, a URL or a destination's settings, or a list of them.")


class PipelineFile(Flow):
    """A pipeline: one flow at the top level, or named `flows`."""

    name: str | None = Field(default=None, description="By default, the file's name.")
    id: str | None = Field(default=None, coerce_numbers_to_str=True, description="Names it in the job API.")
    description: str | None = Field(default=None, description="What the pipeline is for.")
    parameters: Settings = Field(default={}, description="Each parameter's default, or its settings.")
    rejects: str | None = Field(default=None, description="A JSON Lines file that takes the bad records.")
    max_rejects: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="Fail past this count or share (`5%`) of bad records. By default, only if all are.",
    )
    flows: Settings = Field(default={}, description="Flows by name.")


class EndpointKeys(Component):
    """The keys that are not its own are the options of its format or its plugin."""

    model_config = ConfigDict(extra="allow")

    format: str | None = Field(default=None, description="By default, from the file's ending.")
    stream: Annotated[str, AfterValidator(_stream_name)] | None = Field(
        default=None, description="The name of a stream, for `refold serve`."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_path(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping) else {"path": value}

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def _require_one_of(self, *keys: str) -> Self:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of {', '.join(f'`{key}`' for key in keys)}")
        return self


class SourceKeys(EndpointKeys):
    """Where a flow's records come from."""

    path: Annotated[list[str], BeforeValidator(one_or_list), Field(min_length=1)] | None = Field(
        default=None, description="A file, folder, glob or URL, or a list of them."
    )
    flow: str | None = Field(default=None, description="The flow whose records to take.")
    inline: Any = Field(default=None, description="The records themselves, as a list.")
    declared: Any = Field(default=None, alias="schema", description="An `.avsc` file or `name: type` pairs.")
    types: Settings = Field(
        default={}, description="`path: type` pairs for some fields; the rest is inferred."
    )
    folder_keys: bool = Field(default=True, description="Whether folders named `key=value` give fields.")
    incremental: bool | str = Field(
        default=False,
        union_mode="left_to_right",
        description="Take only what is new: `true` for files, or a cursor such as `.updated_at`.",
    )
    ledger: str | None = Field(
        default=None, description="The file that lists those taken. By default a hidden one at each output."
    )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.incremental and self.path is None:
            raise ValueError("`incremental` is for a source with a `path`")
        if self.types and (self.declared is not None or self.stream):
            raise ValueError("`schema` gives the type of every field, so it does not go with `types`")
        if self.ledger and not self.incremental:
            raise ValueError("`ledger` goes with `incremental: true`, or with a cursor")
        return self._require_one_of("path", "flow", "stream", "inline")


class Target(EndpointKeys):
    """Where a flow's records go."""

    path: str | None = Field(default=None, min_length=1, description="A file, folder or URL.")
    roll_every: Period = Field(default="10s", description="How long a stream's records wait for their file.")
    declared: Any = Field(
        default=None, alias="schema", description="An `.avsc` file or `name: type` pairs to write with."
    )
    normalize: Key | None = Field(
        default=None, description="The records' key. Each array then becomes a flat table beside this one."
    )

    @property
    def given_mode(self) -> str | None:
        """The `mode` among its options. An empty one counts as not given."""
        return self.options.get("mode")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.normalize and self.stream:
            raise ValueError("`normalize` writes tables beside a `path`, and a stream has none")
        return self._require_one_of("path", "stream")
