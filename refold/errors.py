"""The two ways to fail: the pipeline is wrong (exit status 2), or the run failed (exit status 1)."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from avpath.errors import Suggestion
from refold.base.redaction import without_secrets

Keys = tuple[str | int, ...]


class RefoldError(Exception):
    exit_status = 1


class RunError(RefoldError):
    """The run failed. The message names the cause and the place."""


class Place(Struct, frozen=True):
    file: str
    line: int
    column: int
    source_line: str


class Mistake(Struct, frozen=True):
    """Something wrong in a pipeline, a profile or a call."""

    message: str
    at: Keys = ()  # the keys that lead to it, from the settings of whatever reports it
    hint: str | None = None
    text: str | None = None  # the key or value at fault, when `position` points into it
    position: int = 0
    place: Place | None = None
    cause: Exception | None = None
    included_from: tuple[Place, ...] = ()  # the `include` steps that lead to `place`, the nearest first
    is_missing: bool = False  # a setting has yet to be written

    @property
    def meant(self) -> str | None:
        """What the hint offers in place of the name at fault."""
        return self.hint.meant if isinstance(self.hint, Suggestion) else None

    def under(self, *keys: str | int) -> "Mistake":
        return replace(self, at=(*keys, *self.at))

    def __str__(self) -> str:
        if place := self.place:
            lines = [f"{place.file}:{place.line}:{place.column}: {self.message}"]
            lines += _pointing(place.source_line, place.column - 1)
        else:
            lines = [f"{'.'.join(map(str, self.at))}: {self.message}" if self.at else self.message]
            if self.text:
                lines += _pointing(self.text, self.position)
        lines += ["  " + self.hint] if self.hint else []
        lines += (f"  included from {outer.file}:{outer.line}" for outer in self.included_from)
        return without_secrets("\n".join(lines))


def _pointing(text: str, position: int) -> list[str]:
    """The text and a caret, which moves with the text when a secret before it is hidden."""
    before = text[:position]
    return ["  " + text, "  " + " " * (position + len(without_secrets(before)) - len(before)) + "^"]


class PipelineError(RefoldError):
    """The pipeline or the call is wrong, and nothing was written."""

    exit_status = 2

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = list(mistakes)
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.mistakes))


@contextmanager
def mistakes_under(*keys: str | int) -> Iterator[None]:
    """The mistakes that the block raises lie below these keys."""
    try:
        yield
    except PipelineError as error:
        raise PipelineError(found.under(*keys) for found in error.mistakes) from None


def mistake(message: str, *at: str | int, hint: str | None = None, text: str | None = None) -> PipelineError:
    """The error for a single mistake: `raise mistake("...", "how")`."""
    return PipelineError([Mistake(message, at, hint, text)])
