"""Why a stream refuses a request."""

from refold.errors import RunError


class UnknownStreamError(RunError):
    """No pipeline reads or writes a stream of that name."""


class BadRequestError(RunError):
    """The request is not what the stream takes."""


class BadRecordError(BadRequestError):
    def __init__(self, index: int, path: str, reason: str) -> None:
        super().__init__(f"record {index}: {reason}")
        self.index = index
        self.path = path


class KeyReusedError(RunError):
    """An idempotency key came again with other records."""


class StreamFullError(RunError):
    """A stream is at its size limit with records that a pipeline has still to read."""


class ExpiredError(RunError):
    """Retention has dropped the records at an offset."""
