"""The settings of CSV input and output."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from refold.formats.names import NameCase
from refold.formats.text import TextInput, TextOutput

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


def _delimiter(text: str) -> str:
    mark = _DELIMITER_NAMES.get(text.lower(), text)
    if not 0 < len(mark) <= 8 or any(
        not sign.isascii() or sign.isalnum() or sign in '"\r\n\0' for sign in mark
    ):
        raise ValueError(
            "a delimiter is up to 8 ASCII signs other than a quote, or comma, semicolon, tab, pipe or space"
        )
    return mark


Delimiter = Annotated[str, AfterValidator(_delimiter)]
Choice = Literal["skip", "keep"]


class CsvOptions(TextInput):
    delimiter: Delimiter | None = Field(
        default=None, description="By default as each file shows, such as a comma, a tab or `||`."
    )
    quote: Literal['"', "'", "none"] | None = Field(
        default=None, description="What encloses a cell. By default a double quote."
    )
    escape: Literal["double", "backslash"] | None = Field(
        default=None, description="How a quote is written inside quotes. By default as the first rows show."
    )
    header: bool | None = Field(
        default=None,
        description="Whether a row names the columns. By default one does, unless it looks like data.",
    )
    skip_rows: int | None = Field(
        default=None,
        ge=0,
        description="The number of lines above the table. By default a title is recognised.",
    )
    last_line: int | None = Field(
        default=None, ge=1, description="The number of the table's last line, if something else follows it."
    )
    units_row: Choice | None = Field(
        default=None, description="For the row below the header. By default it is skipped if it holds units."
    )
    totals_rows: Choice | None = Field(
        default=None, description="For rows labelled as totals. By default those that add up are skipped."
    )
    notes: Choice | None = Field(
        default=None,
        description="For rows that start with `#` or fill only one cell. By default clear notes are skipped.",
    )
    repeated_headers: Choice = Field(default="skip", description="For later rows that look like a header.")
    short_rows: Literal["reject", "fill"] = Field(
        default="reject", description="With `fill`, the cells that a row lacks at its end are null."
    )
    name_case: NameCase | None = Field(
        default=None, description="How to spell the column names, where files differ in that."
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
        description='Read the cell `\'=1+1` as `=1+1`, and `="007"` as `007`.',
    )

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must differ")
        if self.quote and self.quote in (self.delimiter or ""):
            raise ValueError("`delimiter` and `quote` must differ")
        return self


class CsvWriting(TextOutput):
    delimiter: Delimiter = Field(default=",", description="What separates the cells.")
    header: bool = Field(default=True, description="Whether the first row names the columns.")
    escape_formulas: bool = Field(
        default=True, description="Put an apostrophe before text that a spreadsheet would run as a formula."
    )
