"""Writes a form's settings as a person would: `drop: .a`, not `drop: {paths: [.a]}`."""

from typing import Any

from refold.plugins.component import one_or_list
from refold.studio.catalog import processor
from refold.studio.outline import Box


def shortest_form(box: Box, settings: dict[str, Any]) -> Any:
    """Where the file already has a longer form, that one is kept."""
    model = processor(box.kind) if box.role == "step" else None
    values = {key: value[0] if _is_lone_item(box, key, value) else value for key, value in settings.items()}
    shorthand = (model.shorthand if model else "path") or ""
    if model and model.only_shorthand:
        return values.get(shorthand, {})
    was_long = bool(box.value) and not box.shorthand
    can_be_short = values.keys() == {shorthand} and not isinstance(values[shorthand], dict)
    return values[shorthand] if can_be_short and not was_long else values


def _is_lone_item(box: Box, key: str, value: Any) -> bool:
    is_single = isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)
    if not is_single or isinstance(box.settings.get(key), list) or not (model := processor(box.kind)):
        return False
    fields = (field for name, field in model.model_fields.items() if key == (field.alias or name))
    return any(getattr(rule, "func", None) is one_or_list for field in fields for rule in field.metadata)
