"""Which written entry each item of an edited mapping or list stands for."""

import json
from typing import Any

from refold.studio.yaml_blocks import MERGE, Value
from refold.studio.yaml_writing import Verbatim, items_of

Item = tuple[str | None, Any]


class _Copy(dict[str, Any]):
    """Knows its original, so that a step stays itself though it moves, changes or equals another."""

    original: Any


def editable(data: Any) -> Any:
    """A copy in which aliases share nothing."""
    if isinstance(data, dict):
        copy = _Copy((key, editable(item)) for key, item in data.items())
        copy.original = data
        return copy
    if isinstance(data, list):
        return list(map(editable, data))
    return None if data is None else str(data)


def rename_key(mapping: dict[str, Any], old: str | None, new: str) -> None:
    """The entry keeps its place."""
    for key in list(mapping):
        mapping[new if key == old else key] = mapping.pop(key)


def same(old: Any, new: Any) -> bool:
    return json.dumps(old) == json.dumps(new)  # unlike ==, this minds the order of keys


def identity(item: Item) -> str:
    return json.dumps([item[1]] if item[0] is None else item[0])


def paired(value: Value, old: Any, new: Any) -> tuple[list[Item], list[tuple[Item, int | None]]]:
    """The items as they are written, and the items to write, each with the index of the one it was."""
    if isinstance(old, dict):
        before: list[Item] = [(part.key, old.get(part.key)) for part in value.parts]
        after = _beside_merge(value, old, new) if _can_merge(value, old, new) else items_of(new)
    else:
        before, after = items_of(old), items_of(new)
    return before, list(zip(after, _pair_up(before, after), strict=True))


def as_merge(text: str, value: Value, old: Any, new: Any) -> Any:
    """What to write in place of an alias: only what differs from it, if a merge can give the rest."""
    if not (value.aliased and isinstance(new, dict) and _can_merge(value, old, new)):
        return new
    changed = {key: item for key, item in new.items() if key not in old or not same(old[key], item)}
    return {MERGE: Verbatim(text[value.start : value.end]), **changed} if len(changed) < len(new) else new


def _can_merge(value: Value, old: Any, new: dict[str, Any]) -> bool:
    """A merge can neither leave out a key nor move one."""
    merged = value.merged_keys
    return bool(merged) and [key for key in new if key in old][: len(merged)] == merged


def _beside_merge(value: Value, old: dict[str, Any], new: dict[str, Any]) -> list[Item]:
    merged, written = value.merged_keys, [part.key for part in value.parts]
    keys = [key for key in new if key not in merged]
    for index, key in enumerate(written):
        if key == MERGE or key in merged:
            keys.insert(index, key)
    keys += [key for key in merged if key not in written and not same(old[key], new[key])]
    return [(key, new.get(key)) for key in keys]


def _pair_up(before: list[Item], after: list[Item]) -> list[int | None]:
    """For each new item, the old one that it is a copy of, or of the same key or value, or in its place."""
    olds, news = list(map(identity, before)), list(map(identity, after))
    in_place = len(before) == len(after)
    originals = [id(getattr(item, "original", after)) if key is None else key for key, item in after]
    rounds: list[tuple[list[Any], list[Any]]] = [
        ([id(item) if key is None else key for key, item in before], originals),
        (list(enumerate(olds)) * in_place, list(enumerate(news))),
        (olds, news),
        (list(range(len(before))) * in_place, list(range(len(after)))),
    ]
    pairs: dict[int, int] = {}
    for old_marks, new_marks in rounds:
        free: dict[Any, list[int]] = {}
        for index in sorted(set(range(len(old_marks))).difference(pairs.values())):
            free.setdefault(old_marks[index], []).append(index)
        for place, mark in enumerate(new_marks):
            if place not in pairs and free.get(mark):
                pairs[place] = free[mark].pop(0)
    return [pairs.get(place) for place in range(len(after))]
