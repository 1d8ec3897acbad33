"""Functions that evaluate an expression for each item, so the compiler binds them itself."""

from avpath.functions.declaration import Argument, Example, compiled

_LINES = {"lines": [{"sku": "b", "qty": 2}, {"sku": "a", "qty": 5}, {"sku": "b", "qty": 1}]}
_BOXES = {"boxes": [{"id": 7, "sizes": [1, 2]}, {"id": 8, "sizes": [3]}]}


@compiled(
    Example("map(.lines, .qty * 10)", "[20, 50, 10]", _LINES),
    Example("map(.boxes, $box -> map(.sizes, . * $box.id))", "[[7, 14], [24]]", _BOXES),
)
def map_(items: Argument, value: Argument) -> None:
    """An array of `value` for each item, in which `.` is the item and `^` the record.

    `$name -> value` names the item for use further in. So can the keys and conditions of the functions below.
    """


@compiled(
    Example('map(.lines, concat(position() + 1, ". ", .sku))', '["1. b", "2. a", "3. b"]', _LINES),
    Example("map(.boxes, $box -> map(.sizes, position($box)))", "[[0, 0], [1]]", _BOXES),
)
def position(item: Argument | None = None) -> None:
    """Inside `map` and its kin, the place of the current item, or of the named one, counted from 0."""


@compiled(
    Example("sort_by(.lines, .sku).qty", "[5, 2, 1]", _LINES),
    Example('sort_by(.lines, .sku, "descending", .qty).qty', "[1, 2, 5]", _LINES),
)
def sort_by(items: Argument, key: Argument, *more: Argument) -> None:
    """The items in the order of their keys. Those with equal keys keep their order.

    `"descending"` after a key turns that key round. Null keys come last in either direction.
    """


@compiled(Example("distinct_by(.lines, .sku).qty", "[2, 5]", _LINES))
def distinct_by(items: Argument, key: Argument, *more: Argument) -> None:
    """The first of each set of items with equal keys, in their order."""


@compiled(
    Example("map(group_by(.lines, .sku), concat(.key, sum(.items.qty)))", '["b3", "a5"]', _LINES),
)
def group_by(items: Argument, key: Argument) -> None:
    """A record of `key` and `items` for each key, in the order in which the keys first occur.

    Null is a key like any other. To group by several values, make the key a `record(...)`.
    """


@compiled(Example("min_by(.lines, .qty)", '{"sku": "b", "qty": 1}', _LINES))
def min_by(items: Argument, key: Argument) -> None:
    """The first item with the smallest key, and null if no item has a key."""


@compiled(Example("max_by(.lines, .qty).sku", '"a"', _LINES))
def max_by(items: Argument, key: Argument) -> None:
    """The first item with the largest key, and null if no item has a key."""


@compiled(Example("any(.lines, .qty > 4)", "true", _LINES))
def any_(items: Argument, condition: Argument | None = None) -> None:
    """Whether the condition, or else the item itself, is true for some item. False for null or no items."""


@compiled(Example("all(.lines, .qty > 4)", "false", _LINES))
def all_(items: Argument, condition: Argument | None = None) -> None:
    """Whether the condition, or else the item itself, is true for every item. True for null or no items."""
