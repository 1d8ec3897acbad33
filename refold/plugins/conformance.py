"""The tests that every connector must pass. Subclass one in a pytest file and give it a `folder` fixture:

class TestMine(ConnectorConformance):
    @pytest.fixture
    def folder(self):
        return Location(Mine(scheme="mine"), f"/tests/{uuid.uuid4()}")

One that speaks HTTP also subclasses `ServiceConformance`.
"""

import io
import pickle
import posixpath
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate
from typing import Any

import pytest

from refold.plugins.connector import UNKNOWN_TIME
from refold.plugins.gateway import HANG_UP, Gateway, Reply

# A `refold.storage.location.Location`. The fixtures make them, so this layer need not know the class.
Location = Any

CONTENT = random.Random(0).randbytes(3_000_000)
AWKWARD_NAMES = ["a b", "100%", "%41%2F", "#LATEST", "a+b", "a&b=c", "a;b", "é 名", "[1]*", "what?", "'\""]


def write(file: Location, content: bytes) -> Location:
    file.write_bytes(content)
    return file


def read(file: Location, start: int = 0) -> bytes:
    with file.connector.read(file.path, start) as stream:
        return bytes(stream.read())


def names(folder: Location) -> list[str]:
    return sorted(posixpath.basename(entry.path) for entry in folder.connector.entries(folder.path))


class ReadOnlyConformance:
    """For a connector that only reads. Override `put` to place a file by other means."""

    @pytest.fixture
    def folder(self) -> Location:
        """A folder of this test's own, empty or missing."""
        raise NotImplementedError

    def put(self, file: Location, content: bytes) -> Location:
        return write(file, content)

    def replace(self, file: Location, content: bytes) -> None:
        self.put(file, content)

    @pytest.fixture
    def file(self, folder: Location) -> Location:
        return self.put(folder / "file.bin", CONTENT)

    def test_stat_describes_a_file(self, file: Location) -> None:
        entry = file.connector.stat(file.path)
        assert entry is not None
        assert (entry.path, entry.is_folder, entry.size) == (file.path, False, len(CONTENT))

    def test_a_plain_file_is_its_only_page(self, file: Location) -> None:
        assert list(file.connector.pages(file.path)) == [file.stat()]
        assert not list(file.connector.pages((file.parent / "missing").path))

    def test_a_file_that_arrives_later_is_found(self, file: Location) -> None:
        later = file.parent / "later"
        assert later.stat() is None
        self.put(later, b"new")
        assert later.stat() is not None

    def test_a_read_never_joins_two_versions(self, file: Location) -> None:
        with file.connector.read(file.path) as stream:
            start = stream.read(10)
            self.replace(file, CONTENT[::-1])
            with suppress(OSError):
                assert start + stream.read() == CONTENT
        assert file.stat() and read(file) == CONTENT[::-1]

    def test_a_missing_file_is_none_or_not_found(self, folder: Location) -> None:
        missing = folder / "missing"
        assert missing.connector.stat(missing.path) is None
        with pytest.raises(FileNotFoundError, match="missing"):
            read(missing)

    def test_reads_from_any_start(self, file: Location) -> None:
        for start in (0, 1, 2_000_001, len(CONTENT), len(CONTENT) + 1):
            assert read(file, start) == CONTENT[start:]

    def test_reads_an_empty_file(self, folder: Location) -> None:
        assert read(self.put(folder / "empty", b"")) == b""

    def test_reads_fall_short_only_at_the_end(self, file: Location) -> None:
        buffer = bytearray(1_700_000)
        with file.connector.read(file.path, 5) as stream:
            assert stream.readinto(buffer) == len(buffer)
            assert buffer + stream.read(1_200_000) == CONTENT[5:2_900_005]
            assert stream.read(1_200_000) == CONTENT[2_900_005:]
            assert stream.read(1) == b""

    def test_seeks(self, file: Location) -> None:
        chance = random.Random(1)
        with file.connector.read(file.path, 7) as stream:
            assert stream.seekable() and stream.tell() == 7
            assert stream.seek(-8, io.SEEK_END) == len(CONTENT) - 8
            assert stream.read(8) == CONTENT[-8:]
            for _ in range(12):
                start, size = chance.randrange(len(CONTENT)), chance.choice([1, 999, 300_000])
                stream.seek(start - stream.tell(), io.SEEK_CUR)
                assert stream.read(size) == CONTENT[start : start + size]

    def test_serves_several_threads(self, file: Location) -> None:
        starts = range(2_000_000, 2_000_006)
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda start: read(file, start), starts)) == [CONTENT[s:] for s in starts]

    def test_can_be_pickled_after_use(self, file: Location) -> None:
        read(file)
        copy = pickle.loads(pickle.dumps(file))
        assert copy in {file}
        assert read(copy) == CONTENT


class ConnectorConformance(ReadOnlyConformance):
    """For a connector that lists, reads and writes. If it may cache, let `put` go past it."""

    more_than_a_page = 25  # of a listing

    def replace(self, file: Location, content: bytes) -> None:
        file.connector.rename(write(file.parent / "next", content).path, file.path, overwrite=True)

    def test_lists_what_lies_directly_in_a_folder(self, folder: Location) -> None:
        file, nested = write(folder / "a", b"123"), write(folder / "b" / "c" / "d", b"")
        first, second = sorted(folder.connector.entries(folder.path))
        assert (first.path, first.is_folder, first.size) == (file.path, False, 3)
        assert first.modified == UNKNOWN_TIME or abs(first.modified - time.time()) < 3600
        assert first == file.stat()
        assert (second.path, second.is_folder) == ((folder / "b").path, True)
        entry = folder.connector.stat(nested.parent.path)
        assert entry is not None and entry.is_folder

    def test_lists_to_the_end(self, folder: Location) -> None:
        wanted = [f"{number:05}" for number in range(self.more_than_a_page)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: self.put(folder / name, b""), wanted))
        assert names(folder) == wanted

    def test_keeps_no_listing(self, folder: Location) -> None:
        self.put(folder / "first", b"")
        assert names(folder) == ["first"]
        self.put(folder / "second", b"")
        assert names(folder) == ["first", "second"]

    def test_a_missing_folder_cannot_be_listed(self, folder: Location) -> None:
        with pytest.raises(FileNotFoundError):
            names(folder / "missing")

    def test_keeps_awkward_names(self, folder: Location) -> None:
        for name in AWKWARD_NAMES:
            staged = write(folder / "staged" / name, name.encode())
            folder.connector.rename(staged.path, (folder / "done" / name).path, overwrite=False)
            assert read(folder / "done" / name) == name.encode()
        assert names(folder / "done") == sorted(AWKWARD_NAMES)

    def test_writes_pieces_of_any_size(self, folder: Location) -> None:
        pieces = [b"a", b"", CONTENT * 6, b"b", CONTENT]
        with folder.connector.create((folder / "big").path) as stream:
            assert [stream.write(memoryview(piece)) for piece in pieces] == [len(piece) for piece in pieces]
            assert stream.tell() == sum(map(len, pieces))
        stream.close()
        assert read(folder / "big") == b"".join(pieces)

    def test_create_never_replaces(self, folder: Location) -> None:
        file = write(folder / "file", b"old")
        with pytest.raises(FileExistsError):
            write(file, b"new")
        assert read(file) == b"old"

    def test_rename_replaces_only_if_asked(self, folder: Location) -> None:
        source, target = write(folder / "source", b"new"), write(folder / "target", b"old")
        with pytest.raises(FileExistsError):
            folder.connector.rename(source.path, target.path, overwrite=False)
        assert (read(source), read(target)) == (b"new", b"old")
        folder.connector.rename(source.path, target.path, overwrite=True)
        assert (names(folder), read(target)) == (["target"], b"new")

    def test_renaming_a_missing_file_keeps_the_target(self, folder: Location) -> None:
        target = write(folder / "target", b"old")
        with pytest.raises(FileNotFoundError):
            folder.connector.rename((folder / "missing").path, target.path, overwrite=True)
        assert read(target) == b"old"

    def test_rename_never_replaces_a_folder(self, folder: Location) -> None:
        source, kept = write(folder / "source", b"new"), write(folder / "target" / "kept", b"old")
        with pytest.raises(OSError):
            folder.connector.rename(source.path, kept.parent.path, overwrite=True)
        assert (names(kept.parent), read(source)) == (["kept"], b"new")

    def test_one_of_several_racing_renames_wins(self, folder: Location) -> None:
        def wins(source: Location) -> bool:
            try:
                folder.connector.rename(source.path, (folder / "target").path, overwrite=False)
            except FileExistsError:
                return False
            return True

        sources = [write(folder / name, name.encode()) for name in "abcdef"]
        with ThreadPoolExecutor(len(sources)) as pool:
            winners = [source for source, won in zip(sources, pool.map(wins, sources), strict=True) if won]
        assert [winner.name.encode() for winner in winners] == [read(folder / "target")]
        assert len(names(folder)) == len(sources)

    def test_deletes_files_and_only_empty_folders(self, folder: Location) -> None:
        file = write(folder / "inner" / "file", b"kept")
        with pytest.raises(OSError):
            folder.connector.delete(file.parent.path)
        assert read(file) == b"kept"
        for gone in (file, file, file.parent):
            folder.connector.delete(gone.path)
            assert folder.connector.stat(gone.path) is None


class ServiceConformance:
    """For a connector that speaks HTTP. A gateway before its real server brings about the faults."""

    @pytest.fixture
    def upstream(self) -> str:
        """The real server's `host:port`."""
        raise NotImplementedError

    def through(self, address: str, file: Location) -> Location:
        """`file` on a connector with the default settings, which takes `address` for its server's."""
        raise NotImplementedError

    def refusal(self, cause: str) -> Reply:
        """How the server refuses a sign-in."""
        return Reply(401, cause.encode())

    @pytest.fixture
    def gateway(self, upstream: str) -> Iterator[Gateway]:
        with Gateway(upstream).running() as gateway:
            yield gateway

    @pytest.fixture
    def remote(self, gateway: Gateway, file: Location) -> Location:
        return self.through(gateway.address, file)

    @pytest.fixture
    def pauses(self, monkeypatch: pytest.MonkeyPatch) -> list[float]:
        """What the connector has slept, which takes no time."""
        pauses: list[float] = []
        monkeypatch.setattr(time, "sleep", pauses.append)
        return pauses

    @pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, False), (503, True)])
    def test_waits_as_the_server_asks(
        self, gateway: Gateway, remote: Location, pauses: list[float], status: int, as_date: bool
    ) -> None:
        asked = formatdate(time.time() + 45, usegmt=True) if as_date else "40"
        gateway.fault = lambda *_: None if pauses else Reply(status, headers={"Retry-After": asked})
        assert read(remote) == CONTENT
        assert 40 <= pauses[0] <= 60

    def test_does_not_wait_a_day(self, gateway: Gateway, remote: Location, pauses: list[float]) -> None:
        gateway.fault = lambda *_: Reply(503, headers={"Retry-After": "86400"})
        with pytest.raises(OSError, match="86400"):
            read(remote)
        assert not pauses

    @pytest.mark.parametrize("outage", [HANG_UP, Reply(503)], ids=["gone", "busy"])
    def test_outlasts_a_short_outage(
        self, gateway: Gateway, remote: Location, pauses: list[float], outage: Reply
    ) -> None:
        gateway.fault = lambda *_: outage if sum(pauses) < 10 else None
        assert read(remote) == CONTENT

    def test_gives_up_soon_on_an_address_that_never_answers(
        self, gateway: Gateway, remote: Location, pauses: list[float]
    ) -> None:
        gateway.fault = lambda *_: HANG_UP
        for _ in range(3):  # as a run that fails and cleans up
            with pytest.raises(ConnectionError):
                remote.stat()
        assert sum(pauses) < 20

    def test_passes_on_why_a_sign_in_failed(
        self, gateway: Gateway, remote: Location, pauses: list[float]
    ) -> None:
        gateway.fault = lambda *_: self.refusal("the pass ran out at noon")
        for attempt in (remote.stat, lambda: read(remote)):
            with pytest.raises(PermissionError, match="the pass ran out at noon"):
                attempt()
        assert not pauses


class WritingServiceConformance(ServiceConformance):
    """For a connector that speaks HTTP, and lists and writes too."""

    SIGN_IN_PAGE = Reply(200, b"<html><body>Please sign in</body></html>", {"Content-Type": "text/html"})

    def test_a_status_of_200_is_not_yet_a_listing(self, gateway: Gateway, remote: Location) -> None:
        gateway.fault = lambda *_: self.SIGN_IN_PAGE
        with pytest.raises(OSError) as failure:
            names(remote.parent)
        assert not isinstance(failure.value, FileNotFoundError)

    def test_a_status_of_200_is_not_yet_a_write(self, gateway: Gateway, remote: Location) -> None:
        target = remote.parent / "target"
        gateway.fault = lambda method, _: None if method in ("GET", "HEAD") else self.SIGN_IN_PAGE
        with pytest.raises(OSError):
            write(target, b"new")
        with pytest.raises(OSError):
            remote.connector.rename(remote.path, target.path, overwrite=True)
        assert (names(remote.parent), read(remote)) == ([remote.name], CONTENT)
