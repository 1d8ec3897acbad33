"""What the text formats share: whole-file compression and the text encoding."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import pyarrow as pa
from pydantic import Field, field_validator

from refold.errors import RunError
from refold.formats.contract import InputFormat, OutputFormat
from refold.formats.endings import COMPRESSION_ENDINGS, compression_of
from refold.storage.location import File

Compression = Literal["none", "gzip", "zstd", "bzip2"]
_ARROW_CODECS = {"gzip": "gzip", "zstd": "zstd", "bzip2": "bz2"}


class TextInput(InputFormat):
    compression: Compression | None = Field(default=None, description="By default, from the file's ending.")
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
        with file.open() as raw:
            stream = pa.PythonFile(raw, mode="r")
            if (compression := self._compression(file)) != "none":
                stream = pa.CompressedInputStream(stream, _ARROW_CODECS[compression])
            try:
                yield pa.transcoding_input_stream(stream, self.encoding, "utf-8")
            except UnicodeError as error:
                raise RunError(f"{file}: the text is not {self.encoding}; set `encoding`") from error
            except OSError as error:
                raise RunError(f"{file}: {error}") from error

    def _compression(self, file: File) -> str:
        return self.compression or compression_of(file.location.name)


class TextOutput(OutputFormat):
    compression: Compression = Field(default="none", description="By default, from the file's ending.")

    @property
    def ending(self) -> str:
        endings = (ending for ending, name in COMPRESSION_ENDINGS.items() if name == self.compression)
        return self.name_ending + next(endings, "")

    def compress(self, text: bytes | pa.Buffer) -> bytes | pa.Buffer:
        """`text` as a whole compressed stream. Such streams joined end to end are one valid file."""
        if self.compression == "none":
            return text
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, _ARROW_CODECS[self.compression]) as stream:
            stream.write(text)
        return sink.getvalue()
