"""The live preview of a node: records and fields, before and after."""

from collections.abc import Callable
from typing import Any

from refold.base.redaction import without_secrets
from refold.errors import RefoldError
from refold.execution.preview import Preview
from refold.studio.draft import Draft
from refold.studio.fields import flattened, marked, schema_fields
from refold.studio.narrowing import Look, changed_paths, chosen, narrowed_fields, narrowed_table
from refold.studio.outline import Box
from refold.studio.records import SHOWN_RECORDS, exact_json, exact_records, paired_records, tree
from refold.studio.statistics import field_statistics

_SHOWN_VALUES = 1000
_FEWEST_RECORDS = 4


def preview_view(draft: Draft, box: Box, describe: Callable[[Preview], dict[str, Any]]) -> dict[str, Any]:
    """A step that is wrong or fails shows what reaches it, and a destination what it would write."""
    reaching = draft.outline.input_of(box.id) or box.id
    last = (draft.written_by(box.id) or reaching) if box.role == "destination" else box.id
    failure = None
    for node in dict.fromkeys([last, reaching]):
        try:
            if preview := draft.preview(reaching, node):
                shows = "change" if node != reaching else "input" if node != last else "records"
                return describe(preview) | {"shows": shows, "failure": failure}
        except RefoldError as error:
            failure = without_secrets(str(error))
        except Exception as error:  # a plugin's fault must not cost the user the edit
            failure = without_secrets(f"{type(error).__name__}: {error}")
    return {"shows": "nothing", "failure": failure}


def whole_record(side: str, row: int, preview: Preview) -> dict[str, Any]:
    """With all its fields and nothing cut."""
    return {"records": list(map(tree, exact_records(getattr(preview, side).slice(row, 1))))}


def overview(with_statistics: bool, look: Look, preview: Preview) -> dict[str, Any]:
    tables = preview.before, preview.after
    before, after = (schema_fields(table.schema) for table in tables)
    sides = marked(before, after, "removed"), marked(after, before, "added")
    changed = set(changed_paths(*tables))
    (old_paths, old_count), (new_paths, new_count) = (chosen(side, look, changed) for side in sides)
    paths = old_paths | new_paths
    shown = [narrowed_fields(side, paths) for side in sides]
    old, new = map(narrowed_table, tables, shown)
    most = min(SHOWN_RECORDS, _SHOWN_VALUES // max(len(old_paths) + len(new_paths), 1) + _FEWEST_RECORDS)
    return {
        "counts": [preview.before.num_rows, preview.after.num_rows],
        "isSample": preview.is_sample,
        "records": paired_records(old, new, preview.made_from, most),
        "fields": shown,
        "fieldCounts": [
            {"shown": sum(not field.children for field in flattened(fields)), "found": count}
            for fields, count in zip(shown, (old_count, new_count), strict=True)
        ],
        "statistics": field_statistics(new) if with_statistics else None,
        "badCount": len(preview.bad_records),
        "bad": [reject_view(bad.json_line()) for bad in preview.bad_records[:SHOWN_RECORDS]],
    }


def reject_view(line: str) -> dict[str, Any]:
    """A line of a rejects file."""
    reject = exact_json(line)
    return {**reject, "record": tree(reject["record"])}
