import pyarrow as pa
import pyarrow.compute as pc

from avpath.functions.binding import TEXT, call, expect
from avpath.functions.declaration import Argument, Call, Example, function


@function(Example('initials("Ada King Lovelace")', '"AKL"'))
def initials(text: Argument) -> Call:
    """The first character of each word."""
    expect(text, TEXT)
    return call(pa.string(), [text], lambda texts: pc.replace_substring_regex(texts, r"\s+|(\S)\S*", r"\1"))
