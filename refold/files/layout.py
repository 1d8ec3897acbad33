"""How records are laid out in files, whatever their format."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from refold.formats.endings import format_of
from refold.plugins.component import one_or_list
from refold.plugins.sink import MergeKeys

Mode = Literal["overwrite", "overwrite_partitions", "create", "append", "merge"]


class Layout(MergeKeys):
    """The options of a destination that do not depend on its format."""

    mode: Mode | None = Field(
        default=None,
        description="By default `overwrite`, unless that would drop partitions which the run does not write. "
        "`create` never replaces: it takes the next free numbered name. "
        "`merge` keeps one record for each `key`.",
    )
    single_file: bool | None = Field(
        default=None, description="One file, not a folder of parts. By default, if the path ends like a file."
    )
    partition_by: Annotated[list[str], BeforeValidator(one_or_list)] = Field(
        default=[], description="Top-level fields whose values name `field=value` folders."
    )
    max_records_per_file: PositiveInt | None = Field(
        default=None, description="Start another part after this many records."
    )

    @property
    def keeps_old_parts(self) -> bool:
        return self.mode in ("append", "overwrite_partitions", "merge")

    @property
    def folder_option(self) -> str | None:
        """The option that calls for a folder."""
        return next((name for name in ("partition_by", "max_records_per_file") if getattr(self, name)), None)

    def is_single_file(self, name: str) -> bool:
        by_ending = format_of(name) is not None and not self.folder_option
        return by_ending if self.single_file is None else self.single_file
