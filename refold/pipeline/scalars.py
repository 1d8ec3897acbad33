"""Scalars from a YAML file are text. Only inline records give them types."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_JSON_LITERAL = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


class Plain(str):
    """A scalar that was written without quotes."""


def typed(value: Any) -> Any:
    """`value` with each unquoted scalar read as JSON would read it, so that `007` and `no` stay text."""
    if isinstance(value, Mapping):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, Plain):
        return json.loads(value, parse_float=_fraction) if _JSON_LITERAL.fullmatch(value) else str(value)
    return value


def _fraction(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)
