"""Mistakes in a path, found before any record is read, and values that fail while it runs."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class PathError(ValueError):
    """A mistake at `position` (counted from 0) in the path or expression `text`."""

    def __init__(self, message: str, text: str = "", position: int = 0, hint: str | None = None) -> None:
        super().__init__(message, text, position, hint)
        self.message = message
        self.text = text
        self.position = position
        self.hint = hint
        self.keys: tuple[str, ...] = ()  # the way to `text`, in an expression that is laid out as settings
        self.others: list[PathError] = []  # the mistakes in the other texts of such an expression

    def __str__(self) -> str:
        lines = [self.message]
        if self.text:
            lines += ["  " + self.text.replace("\n", " "), "  " + " " * self.position + "^"]
        return "\n".join([*lines, self.hint] if self.hint else lines)


class PathSyntaxError(PathError):
    """The text is not a path or expression."""


class UnknownFieldError(PathError):
    """No such field, function or `$name`."""


class UnknownFunctionError(UnknownFieldError):
    """No such function."""


class UnknownParameterError(UnknownFieldError):
    """No such `$name`."""


class PathTypeError(PathError):
    """A step, operator, function or value does not fit the type that it meets."""


class BadValuesError(ValueError):
    """Values that cannot be computed without changing them, such as a failed cast or an overflow.

    `rows` are distinct, ascending indexes into the input of whatever raised it, each with a reason that
    names the value. Leaving those rows out and trying again always makes progress.
    """

    def __init__(self, rows: Sequence[int], reasons: Sequence[str]) -> None:
        super().__init__(rows, reasons)
        self.rows = rows
        self.reasons = reasons

    def __str__(self) -> str:
        return f"record {self.rows[0] + 1}: {self.reasons[0]}"


class Suggestion(str):
    """A hint that offers one thing in place of what was written. An editor can put `meant` there."""

    meant: str

    @classmethod
    def of(cls, meant: str, template: str = "{}") -> "Suggestion":
        hint = cls(f"did you mean {template.format(meant)}?")
        hint.meant = meant
        return hint


def did_you_mean(name: str, known: Iterable[str], template: str = "{}") -> str | None:
    """A hint that offers the nearest known name, or else lists the first few."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in reversed(names)}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return Suggestion.of(template.format(by_lower_case[close[0]]))
    listed = ", ".join(template.format(candidate) for candidate in names[:12])
    return f"choose from: {listed}{', ...' if len(names) > 12 else ''}" if names else None
