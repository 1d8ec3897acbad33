"""The tests that every connector must pass. Subclass one in a pytest file and give it a `folder` fixture:

class TestMine(ConnectorConformance):
    @pytest.fixture
    def folder(self):
        return Location(Mine(scheme="mine"), f"/tests/{uuid.uuid4()}")
"""

import io
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from refold.storage.location import Location

CONTENT = random.Random(0).randbytes(3_000_000)
AWKWARD_NAMES = ["a b", "100%", "%41%2F", "#LATEST", "a+b", "a&b=c", "a;b", "é 名", "[1]*", "what?", "'\""]


def write(file: Location, content: bytes) -> Location:
    with file.connector.create(file.path) as stream:
        stream.write(content)
    return file


def read(file: Location, start: int = 0) -> bytes:
    with file.connector.read(file.path, start) as stream:
        return stream.read()


def names(folder: Location) -> list[str]:
    return sorted(Location(folder.connector, e.path).name for e in folder.connector.entries(folder.path))


class ReadOnlyConformance:
    """For a connector that only reads. Override `put` to place a file by other means."""

    @pytest.fixture
    def folder(self) -> Location:
        """A folder of this test's own, empty or missing."""
        raise NotImplementedError

    def put(self, file: Location, content: bytes) -> Location:
        return write(file, content)

    @pytest.fixture
    def file(self, folder: Location) -> Location:
        return self.put(folder / "file.bin", CONTENT)

    def test_stat_describes_a_file(self, file: Location) -> None:
        entry = file.connector.stat(file.path)
        assert entry is not None
        assert (entry.path, entry.is_folder, entry.size) == (file.path, False, len(CONTENT))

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
            assert stream.readinto(buffer) == len(buffer)  # type: ignore[attr-defined]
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
    """For a connector that lists, reads and writes."""

    def test_lists_what_lies_directly_in_a_folder(self, folder: Location) -> None:
        file, nested = write(folder / "a", b"123"), write(folder / "b" / "c" / "d", b"")
        first, second = sorted(folder.connector.entries(folder.path))
        assert (first.path, first.is_folder, first.size) == (file.path, False, 3)
        assert abs(first.modified - time.time()) < 3600
        assert (second.path, second.is_folder) == ((folder / "b").path, True)
        entry = folder.connector.stat(nested.parent.path)
        assert entry is not None and entry.is_folder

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
