"""Checks the cursor of `incremental: .updated_at`."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

import avpath
from avpath.arrow.numbers import is_number
from avpath.types import describe
from refold.errors import mistake
from refold.plugins.binding import Binding

_KINDS = (is_number, pa.types.is_date, pa.types.is_timestamp, pa.types.is_string, pa.types.is_null)


def bind_cursor(text: str, schema: pa.Schema, parameters: Mapping[str, Any]) -> avpath.Expression:
    cursor = Binding(parameters).expression(text, schema, "incremental")
    if not cursor.needs or not any(test(cursor.field.type) for test in _KINDS):
        found = f"of type {describe(cursor.field)}" if cursor.needs else "a constant"
        hint = "name a number, date, timestamp or text that grows with each change, such as `.updated_at`"
        raise mistake(f"a cursor cannot be {found}", "incremental", hint=hint, text=text)
    return cursor
