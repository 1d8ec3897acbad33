"""Text."""

import pyarrow as pa
import pyarrow.compute as pc

from avpath.functions.declaration import Argument, Call, Example, function


@function(Example('upper("abc")', '"ABC"'))
def upper(text: Argument) -> Call:
    """The text in upper case."""
    return Call(pa.field("", pa.string(), text.field.nullable), [text], pc.utf8_upper)


@function(Example('lower("ABC")', '"abc"'))
def lower(text: Argument) -> Call:
    """The text in lower case."""
    return Call(pa.field("", pa.string(), text.field.nullable), [text], pc.utf8_lower)


@function(Example('trim(" a ")', '"a"'))
def trim(text: Argument) -> Call:
    """The text without white space at either end."""
    return Call(pa.field("", pa.string(), text.field.nullable), [text], pc.utf8_trim_whitespace)
