"""Files as a sink: that of every destination which no plugin claims."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, get_args

import pyarrow as pa

from refold.errors import mistake
from refold.files.formats import format_name, format_options
from refold.files.layout import Layout, Mode
from refold.files.lines import LinesOutput
from refold.files.output.destination import FileDestination
from refold.formats.endings import compression_of, format_of, name_parts, output_format
from refold.plugins.endpoint import Context
from refold.plugins.format import OutputFormat
from refold.plugins.sink import MergeKeys, Sink
from refold.plugins.validation import key_names, validate
from refold.storage.location import Location


class FileSink(Sink):
    """The format says which types it holds, when it is bound."""

    modes = get_args(Mode)

    location: Any
    layout: Layout
    output: OutputFormat
    rolls: bool

    @classmethod
    def of(
        cls,
        location: Location,
        format: str | None,
        options: Mapping[str, Any],
        other_keys: Iterable[str],
        rolls: bool,
    ) -> "FileSink":
        own = key_names(Layout)
        layout = validate(Layout, {key: value for key, value in options.items() if key in own})
        rest = {key: value for key, value in options.items() if key not in own}
        if (compression := compression_of(location.name)) != "none":
            rest["compression"] = rest.get("compression") or compression
        output = format_options(
            output_format(format_name(format, [location.name], "sinks")), rest, [*other_keys, *own]
        )
        return cls.model_construct(
            path=str(location),
            location=location,
            layout=layout,
            output=output,
            rolls=rolls and layout.mode != "merge",
            **layout.model_dump(include={"mode", *MergeKeys.model_fields}),
        )

    @property
    def name_parts(self) -> tuple[str, str]:
        """What stands before and after a sibling's suffix."""
        name = self.location.name
        return name_parts(name) if format_of(name) or self.layout.single_file else (name, "")

    def check_siblings(self) -> None:
        if self.location.is_device:
            raise mistake("`normalize` writes several files, and a device has none beside it", "path")
        if not getattr(self.output, "header", True):
            hint = "a later run knows them by their columns"
            raise mistake("the tables of `normalize` need a header", "header", hint=hint)

    def sibling(self, suffix: str) -> Self:
        location = self.location.parent / suffix.join(self.name_parts)
        as_folder = {"partition_by": [], "single_file": False} if self.layout.partition_by else {}
        layout = self.layout.model_copy(update=as_folder)
        return self.model_copy(update={"path": str(location), "location": location, "layout": layout})

    def place(self, context: Context) -> FileDestination:
        keys = pa.schema(dict.fromkeys(self.layout.partition_by, pa.string()))
        return FileDestination(self.location, self.layout, LinesOutput(), keys)

    def bind(self, context: Context, schema: pa.Schema) -> FileDestination:
        return FileDestination(self.location, self.layout, self.output, schema, "" if self.rolls else None)
