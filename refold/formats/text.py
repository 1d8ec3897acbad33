"""What the text formats share: whole-file compression and the text encoding."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal, cast

import pyarrow as pa
from pydantic import BeforeValidator, Field, field_validator
from zlib_ng import zlib_ng

from refold.errors import RunError
from refold.formats.endings import COMPRESSION_ENDINGS, compression_marked, compression_of
from refold.plugins.format import File, FileWriter, InputFormat, OutputFormat

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Compression = Literal["none", "gzip", "zstd", "bzip2"]
_ARROW_CODECS = {"zstd": "zstd", "bzip2": "bz2"}
_GZIP_LEVEL = 4  # the default of 9 takes many times as long to save a little


class _CountedSource(io.RawIOBase):
    def __init__(self, raw: BinaryIO) -> None:
        self.raw = cast(io.RawIOBase, raw)
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        count = self.raw.readinto(buffer) or 0
        self.count += count
        return count


class TextStream:
    """A file's text in UTF-8."""

    def __init__(self, source: _CountedSource, unpacked: pa.NativeFile | None) -> None:
        self._source = source
        self._text = source if unpacked is None else unpacked
        self._reported = 0

    def fill(self, buffer: memoryview) -> int:
        """Read into `buffer`. The count falls short of its size only at the end of the text."""
        filled = 0
        while filled < len(buffer) and (count := self._text.readinto(buffer[filled:])):
            filled += count
        return filled

    def progress(self, unused: int) -> int:
        """How many of the file's bytes were used since the last call, if `unused` bytes of text are left."""
        used = self._source.count - (unused if self._text is self._source else 0)
        step, self._reported = used - self._reported, used
        return step


class TextInput(InputFormat):
    compression: Compression | None = Field(
        default=None, description="By default, from the file's ending or first bytes."
    )
    encoding: str = Field(default="utf-8", description="The text encoding, such as `cp1252` or `utf-16`.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return codecs.lookup(name).name

    def is_plain(self, file: File) -> bool:
        """Whether the file's bytes are the UTF-8 text itself, so that it can be read from any offset."""
        return self.encoding == "utf-8" and self._compression(file) == "none"

    @contextmanager
    def open_text(self, file: File) -> Iterator[pa.NativeFile]:
        """The file's text as a stream of UTF-8 bytes, with any BOM. UTF-8 input is not validated here."""
        with self._naming_failures(file), file.open() as raw:
            file.first_bytes(raw)
            yield self._unpacked(file, raw)

    @contextmanager
    def read_text(self, file: File, start: int = 0) -> Iterator[TextStream]:
        """The same text, to be read into buffers. Only a plain file can be read from a later `start`."""
        with self._naming_failures(file), file.open(start) as raw:
            if not start:
                file.first_bytes(raw)
            source = _CountedSource(raw)
            yield TextStream(source, None if self.is_plain(file) else self._unpacked(file, source))

    def _unpacked(self, file: File, raw: BinaryIO | _CountedSource) -> pa.NativeFile:
        compression = self._compression(file)
        if compression == "gzip":
            from zlib_ng import gzip_ng

            # zlib-ng is twice as fast as the zlib in Arrow, and one thread has to unpack the whole file.
            raw = gzip_ng.open(raw)
        stream = pa.PythonFile(raw, mode="r")
        if compression in _ARROW_CODECS:
            stream = pa.CompressedInputStream(stream, _ARROW_CODECS[compression])
        return pa.transcoding_input_stream(stream, self.encoding, "utf-8")

    @contextmanager
    def _naming_failures(self, file: File) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise RunError(f"{file}: the text is not {self.encoding}; set `encoding`") from error
        except EOFError as error:
            raise RunError(f"{file}: the file is truncated: its compressed data has no end") from error
        except (OSError, zlib_ng.error) as error:  # type: ignore[misc]  # its stub has an instance
            raise RunError(f"{file}: {error}") from error

    def _compression(self, file: File) -> str:
        if self.compression:
            return self.compression
        if (by_ending := compression_of(file.name)) != "none":
            return by_ending
        with self._naming_failures(file):
            return compression_marked(file.first_bytes())


class LinesFile(FileWriter[bytes | pa.Buffer]):
    """Finished lines, which need nothing between them or after them."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream

    def write(self, piece: bytes | pa.Buffer) -> None:
        self.stream.write(piece)

    def finish(self) -> None:
        pass


class TextOutput(OutputFormat):
    compression: Annotated[
        Compression, BeforeValidator(lambda given: given or "none", json_schema_input_type=Compression | None)
    ] = Field(default=None, validate_default=True, description="By default, from the file's ending.")

    @property
    def ending(self) -> str:
        endings = (ending for ending, name in COMPRESSION_ENDINGS.items() if name == self.compression)
        return self.name_ending + next(endings, "")

    def compress(self, text: bytes | pa.Buffer) -> bytes | pa.Buffer:
        """`text` as a whole compressed stream. Such streams joined end to end are one valid file."""
        if self.compression == "none":
            return text
        if self.compression == "gzip":
            from zlib_ng import gzip_ng

            return gzip_ng.compress(text, _GZIP_LEVEL, mtime=0)
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, _ARROW_CODECS[self.compression]) as stream:
            stream.write(text)
        return sink.getvalue()
