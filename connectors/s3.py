"""Amazon S3, and the stores that speak its protocol.

pyarrow's S3FileSystem cannot write on the condition that a key is free, nor move more than 5 GB; boto3 can.
"""

import errno
import posixpath
import re
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any, BinaryIO, Self

from pydantic import Field, model_validator

from refold.errors import RunError
from refold.plugins.component import Secret, reveal
from refold.plugins.connector import Connector, Entry

from .remote import (
    CONNECT_SECONDS,
    PIECE_BYTES,
    CaFile,
    Retries,
    Timeout,
    changed_while_read,
    check_target,
    connection_failed,
    open_ranges,
)
from .upload import open_upload

_PART_BYTES = 8 << 20
_COPY_PART_BYTES = 1 << 30
_ERROR_NUMBERS = {
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    412: errno.EEXIST,
    507: errno.ENOSPC,
}
_ERROR_NUMBERS_BY_CODE = {"NoSuchBucket": errno.ENXIO, "ConditionalRequestConflict": errno.EEXIST}

Answer = dict[str, Any]


class S3(Connector):
    """`s3://bucket/key`. Without keys, credentials come from where the AWS tools look for them."""

    endpoint: str | None = Field(default=None, description="The URL of a store other than Amazon's.")
    region: str | None = Field(default=None, description="The bucket's region.")
    access_key: str | None = Field(default=None, description="The access key's ID.")
    secret_key: Secret | None = Field(default=None, description="The secret key, as `${env:NAME}`.")
    session_token: Secret | None = Field(default=None, description="For temporary keys, as `${env:NAME}`.")
    anonymous: bool = Field(default=False, description="Send no credentials, as for a public bucket.")
    ca_file: CaFile = None
    timeout: Timeout = 60
    retries: Retries = 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not re.fullmatch(r"[\w.-]+", self.authority):
            raise ValueError(
                "an S3 URL is s3://bucket/key; a server's address goes in a connection's `endpoint`"
            )
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("access_key and secret_key go together")
        if self.endpoint and not re.fullmatch(r"(https?://|\$\{env:)[^@]+", self.endpoint):
            raise ValueError("endpoint starts with https:// or http://, and holds no password")
        return self

    def canonical(self, path: str) -> str:
        return f"{self.endpoint or 's3:/'}/{self.authority}{posixpath.normpath(path or '/')}"

    def stat(self, path: str) -> Entry | None:
        if _key(path):
            with suppress(FileNotFoundError):
                head = self._call("head_object", path)
                return Entry(path, False, head["ContentLength"], head["LastModified"].timestamp())
        return Entry(path, True, 0, 0.0) if self._first_keys(path) or not _key(path) else None

    def entries(self, folder: str) -> list[Entry]:
        prefix, found = _prefix(folder), []
        with _translated(self.url(folder)):
            pages = _connect(self).get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.authority, Prefix=prefix, Delimiter="/"):
                for file in page.get("Contents", []):
                    found.append(
                        Entry(f"/{file['Key']}", False, file["Size"], file["LastModified"].timestamp())
                    )
                found += [
                    Entry(f"/{sub['Prefix'][:-1]}", True, 0, 0.0) for sub in page.get("CommonPrefixes", [])
                ]
        if prefix and not found:
            raise FileNotFoundError(errno.ENOENT, "no key starts with this prefix", self.url(folder))
        return [entry for entry in found if entry.path != f"/{prefix}"]  # not the folder's own marker

    def read(self, path: str, start: int = 0) -> BinaryIO:
        url, head = self.url(path), self._call("head_object", path)

        def fetch(start: int, end: int) -> Generator[bytes, None, None]:
            answer = self._call("get_object", path, Range=f"bytes={start}-{end - 1}")
            with answer["Body"], _translated(url):
                if answer["ETag"] != head["ETag"]:
                    raise changed_while_read(url)
                yield from answer["Body"].iter_chunks(PIECE_BYTES)

        return open_ranges(fetch, url, size=head["ContentLength"], start=start, retries=self.retries)

    def create(self, path: str) -> BinaryIO:
        def send(pieces: Iterator[bytes]) -> None:
            parts = _gathered(pieces)
            first = list(islice(parts, 2))
            if len(first) < 2:
                self._put(path, b"".join(first), overwrite=False)
            else:
                bodies = ({"Body": part} for part in chain(first, parts))
                self._put_in_parts(path, "upload_part", bodies, overwrite=False)

        check_target(self, path, overwrite=False)
        return open_upload(send)

    def rename(self, source: str, target: str, *, overwrite: bool) -> None:
        head = self._call("head_object", source)
        size = head["ContentLength"]
        check_target(self, target, overwrite)
        # Not CopyObject, whose condition on the target many stores ignore.
        if size < _PART_BYTES:
            with self.read(source) as stream:
                self._put(target, stream.read(), overwrite)
        else:
            origin = {"Bucket": self.authority, "Key": _key(source)}
            ranges = (
                f"bytes={at}-{min(at + _COPY_PART_BYTES, size) - 1}"
                for at in range(0, size, _COPY_PART_BYTES)
            )
            parts = (
                {"CopySource": origin, "CopySourceRange": span, "CopySourceIfMatch": head["ETag"]}
                for span in ranges
            )
            self._put_in_parts(target, "upload_part_copy", parts, overwrite)
        if _key(source) != _key(target):
            self._call("delete_object", source)

    def delete(self, path: str) -> None:
        entry = self.stat(path)
        if entry and not entry.is_folder:
            self._call("delete_object", path)
        elif entry and self._first_keys(path) == [_prefix(path)]:
            self._call("delete_object", path, Key=_prefix(path))
        elif entry:
            raise OSError(errno.ENOTEMPTY, "the folder is not empty", self.url(path))

    def _put(self, path: str, body: bytes, overwrite: bool) -> None:
        mark = _new_mark()
        self._publish("put_object", path, mark, overwrite, Body=body, Metadata=mark)

    def _put_in_parts(self, path: str, operation: str, parts: Iterable[Answer], overwrite: bool) -> None:
        mark, done = _new_mark(), []
        upload = self._call("create_multipart_upload", path, Metadata=mark)["UploadId"]
        try:
            for number, part in enumerate(parts, 1):
                answer = self._call(operation, path, UploadId=upload, PartNumber=number, **part)
                done.append({"PartNumber": number, "ETag": answer.get("CopyPartResult", answer)["ETag"]})
            listed = {"UploadId": upload, "MultipartUpload": {"Parts": done}}
            self._publish("complete_multipart_upload", path, mark, overwrite, **listed)
        except BaseException:
            with suppress(OSError):
                self._call("abort_multipart_upload", path, UploadId=upload)
            raise

    def _publish(
        self, operation: str, path: str, mark: dict[str, str], overwrite: bool, **fields: object
    ) -> None:
        try:
            self._call(operation, path, **fields, **({} if overwrite else {"IfNoneMatch": "*"}))
        except FileExistsError:
            # If the answer to a write is lost, the next attempt finds the key taken by its own object.
            if mark.items() - {
                (k.lower(), v) for k, v in self._call("head_object", path)["Metadata"].items()
            }:
                raise

    def _first_keys(self, folder: str) -> list[str]:
        with _translated(self.url(folder)):
            page = _connect(self).list_objects_v2(Bucket=self.authority, Prefix=_prefix(folder), MaxKeys=2)
        return [file["Key"] for file in page.get("Contents", [])]

    def _call(self, operation: str, path: str, **fields: object) -> Answer:
        with _translated(self.url(path)):
            request: Callable[..., Answer] = getattr(_connect(self), operation)
            return request(**{"Bucket": self.authority, "Key": _key(path), **fields})


def _key(path: str) -> str:
    return path.strip("/")


def _prefix(folder: str) -> str:
    return _key(folder) and _key(folder) + "/"


def _new_mark() -> dict[str, str]:
    return {"refold-write": uuid.uuid4().hex}


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Parts that grow slowly, since an object has at most 10,000."""
    for number in count():
        part = bytearray()
        while len(part) < _PART_BYTES << (number // 1000) and (piece := next(pieces, None)):
            part += piece
        if part:
            yield bytes(part)
        if not piece:
            return


@lru_cache(maxsize=32)
def _connect(settings: S3) -> Any:
    import boto3
    import botocore.config

    def given(setting: str | None) -> str | None:
        return setting and reveal(setting).strip()

    return boto3.Session().client(
        "s3",
        endpoint_url=given(settings.endpoint),
        region_name=given(settings.region),
        aws_access_key_id=given(settings.access_key),
        aws_secret_access_key=given(settings.secret_key),
        aws_session_token=given(settings.session_token),
        verify=given(settings.ca_file),
        config=botocore.config.Config(
            signature_version=botocore.UNSIGNED if settings.anonymous else None,
            connect_timeout=min(CONNECT_SECONDS, settings.timeout),
            read_timeout=settings.timeout,
            retries={"mode": "standard", "total_max_attempts": settings.retries + 1},
            request_checksum_calculation="when_required",  # other stores refuse the newer checksums
            max_pool_connections=64,
        ),
    )


@contextmanager
def _translated(url: str) -> Iterator[None]:
    try:
        from botocore import exceptions
    except ImportError:
        raise RunError("s3:// needs refold's `s3` extra, which is not installed") from None
    try:
        yield
    except exceptions.ClientError as error:
        problem, status = error.response["Error"], error.response["ResponseMetadata"]["HTTPStatusCode"]
        number = _ERROR_NUMBERS_BY_CODE.get(problem.get("Code")) or _ERROR_NUMBERS.get(status, errno.EIO)
        raise OSError(number, f"{problem.get('Message')} ({problem.get('Code')})", url) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise connection_failed(str(error), url) from None
    except exceptions.NoCredentialsError:
        hint = "set access_key and secret_key in a connection, or `anonymous: true`"
        raise PermissionError(errno.EACCES, f"no AWS credentials were found; {hint}", url) from None
    except exceptions.BotoCoreError as error:
        raise OSError(errno.EIO, str(error), url) from None
