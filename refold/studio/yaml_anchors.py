"""What an edit does to the aliases of an anchored value."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import events

from refold.errors import Keys
from refold.pipeline.yaml_text import events_of, parse_document
from refold.studio.yaml_blocks import MERGE, Value, root_value
from refold.studio.yaml_writing import bracketed


def with_lost_anchors(text: str, old_text: str) -> str:
    """Where an anchor was removed, or moved past an alias, the first alias takes over its name and value."""
    defined: set[str] = set()
    nodes = (event for event in events_of(text) if getattr(event, "anchor", None))
    for event in nodes:
        name = event.anchor
        if isinstance(event, events.AliasEvent) and name not in defined:
            rest = text[event.end_mark.index :]
            for later in nodes:
                if later.anchor == name and not isinstance(later, events.AliasEvent):
                    offset = later.start_mark.index - event.end_mark.index
                    rest = rest[:offset] + re.sub(r"\A&\S+ *", "", rest[offset:])
                    break
            heir = f"&{name} {bracketed(_anchored(old_text, name))}"
            return with_lost_anchors(text[: event.start_mark.index] + heir + rest, old_text)
        defined.add(name)
    return text


def _anchored(text: str, name: str) -> Any:
    """The parser knows: it reads a list of the whole text and an alias."""
    root = root_value(text)
    lines = text[text.rfind("\n", 0, root.start) + 1 : root.end].replace("\n", "\n  ")
    return parse_document(f"-\n  {lines}\n- *{name}", "").data[1]


def followers(value: Value, read: Any, wanted: Any, at: Keys = ()) -> Iterator[tuple[Keys, Value]]:
    """The aliases that make a text read as other than `wanted`. Any other difference raises."""
    if read == wanted:
        return
    if value.aliased:
        yield at, value
        return
    if not value.parts or not isinstance(wanted, type(read)):
        raise ValueError(f"the text does not hold the value at {at}")
    written = {index if part.key is None else part.key: part.value for index, part in enumerate(value.parts)}
    read, wanted = (side if isinstance(side, dict) else dict(enumerate(side)) for side in (read, wanted))
    for key in read | wanted:
        part = written.get(key) or written.get(MERGE) or Value(0, 0)
        yield from followers(part, read.get(key, ...), wanted.get(key, ...), (*at, key))


def inherited_keys(text: str, at: Keys) -> list[str]:
    """Those that the mapping at `at` has through `<<`, or as an alias."""
    value = root_value(text) if "&" in text else Value(0, 0)
    for key in at:
        parts = (part.value for index, part in enumerate(value.parts) if key in (index, part.key))
        value = next(parts, Value(0, 0))
    return value.merged_keys
