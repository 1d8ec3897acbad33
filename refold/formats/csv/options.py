"""The settings of CSV input, and those that output shares with it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from refold.formats.text import TextInput

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


def _delimiter(text: str) -> str:
    mark = _DELIMITER_NAMES.get(text.lower(), text)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0':
        raise ValueError(
            "a delimiter is one ASCII sign other than a quote, or comma, semicolon, tab, pipe or space"
        )
    return mark


Delimiter = Annotated[str, AfterValidator(_delimiter)]


class CsvOptions(TextInput):
    delimiter: Delimiter | None = Field(
        default=None, description="By default a comma, semicolon, tab or pipe, as each file shows."
    )
    quote: Literal['"', "'", "none"] = Field(default='"', description="What encloses a cell.")
    header: bool | None = Field(
        default=None,
        description="Whether a row names the columns. By default one does, unless it looks like data.",
    )
    skip_rows: int | None = Field(
        default=None,
        ge=0,
        description="The number of lines above the table. By default a title is recognised.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. By default a comma counts if it is not the delimiter."
    )
    thousands: Literal[",", ".", " ", "'"] | None = Field(
        default=None, description="The mark that groups digits, as in `1,234,567`. By default none does."
    )
    nulls: tuple[str, ...] = Field(default=(), description="Texts that mean null, such as `NA`.")
    escape_formulas: bool = Field(
        default=True,
        description="Remove the apostrophe that keeps a cell such as `'=1+1` from being a formula.",
    )

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must differ")
        if self.delimiter == self.quote:
            raise ValueError("`delimiter` and `quote` must differ")
        return self
