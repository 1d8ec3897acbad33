"""The tests that every source must pass. Subclass it in a pytest file, with `reader` and `records`."""

import pickle
from typing import Any

import pyarrow as pa
import pytest

from avpath.arrow.needs import EVERYTHING, NOTHING, prune
from avpath.values import to_records
from refold.plugins.source import SourceReader

Records = list[dict[str, Any]]


def records_of(reader: SourceReader[Any], **how: bool) -> Records:
    parts = reader.read(reader.infer(full=True), EVERYTHING, **how)
    return [record for _, part in parts for record in to_records(part.batch)]


class SourceConformance:
    cursor: str | None = None  # the field that it can give the records `since`, if any

    @pytest.fixture
    def reader(self) -> SourceReader[Any]:
        """The open source, which holds `records`."""
        raise NotImplementedError

    @pytest.fixture
    def records(self) -> Records:
        """Two or more, in order."""
        raise NotImplementedError

    @pytest.mark.parametrize("way", ["fast", "small"])
    def test_it_gives_its_records_each_time(
        self, reader: SourceReader[Any], records: Records, way: str
    ) -> None:
        assert records_of(reader) == records_of(reader, **{way: True}) == records

    def test_it_gives_just_the_needed_fields(self, reader: SourceReader[Any], records: Records) -> None:
        inferred = reader.infer(full=True)
        for needs in (EVERYTHING, NOTHING, *(frozenset({(name,)}) for name in inferred.schema.names)):
            schema = prune(inferred.schema, needs)
            batches = [part.batch for _, part in reader.read(inferred, needs)]
            assert all(batch.schema == schema for batch in batches)
            found = [record for batch in batches for record in to_records(batch)]
            assert found == [{name: record[name] for name in schema.names} for record in records]

    def test_each_split_can_be_read_elsewhere(self, reader: SourceReader[Any], records: Records) -> None:
        inferred, found = reader.infer(full=True), []
        for split in reader.splits(EVERYTHING, size=1000):
            copy, split = pickle.loads(pickle.dumps((reader, split)))
            for part in map(copy.decoder(inferred, EVERYTHING, False), copy.chunks(split, EVERYTHING)):
                found += to_records(part.batch)
        assert found == records

    def test_each_record_has_an_origin(self, reader: SourceReader[Any]) -> None:
        with reader.unchanged():
            for index, part in reader.read(reader.infer(full=True), EVERYTHING):
                assert str(reader.inputs[index])
                assert len(set(part.places) & set(range(part.span))) == len(part.batch)

    def test_it_gives_the_records_since_a_value(self, reader: SourceReader[Any], records: Records) -> None:
        if (name := self.cursor) is None:
            pytest.skip("it has no cursor")
        value = sorted(record[name] for record in records if record[name] is not None)[-1]
        later = reader.since((name,), pa.scalar(value, reader.infer(full=True).schema.field(name).type))
        found = records_of(pickle.loads(pickle.dumps(later)))
        assert all(record in found for record in records if record[name] is None or record[name] >= value)
