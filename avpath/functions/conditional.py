"""Conditions. They evaluate only the arguments that a record needs, so the compiler binds them itself."""

from avpath.functions.declaration import Argument, Example, compiled


@compiled(
    Example('if(.age >= 18, "adult", "minor")', '"adult"', {"age": 40}),
    Example("if(.stock > 0, .price)", "null", {"stock": 0, "price": 5}),
)
def if_(condition: Argument, then: Argument, otherwise: Argument | None = None) -> None:
    """`then` where the condition is true, and else `otherwise` or null.

    The side that is not taken is not evaluated, so it cannot make a bad record.
    """


@compiled(
    Example('coalesce(.nickname, .name, "unknown")', '"Ada"', {"nickname": None, "name": "Ada"}),
)
def coalesce(value: Argument, *fallbacks: Argument) -> None:
    """The first value that is not null. Those after it are not evaluated.

    The values of `coalesce` and `if` get one type: numbers and units of time widen, and records take each
    other's fields. A path with many values is never null, so it can only come last.
    """
