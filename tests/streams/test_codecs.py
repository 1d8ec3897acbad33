import pytest

from avpath.values import from_records
from refold.schemas.declared import declared_schema
from refold.streams.avro_messages import AVRO_KERNELS, AvroCodec
from refold.streams.codecs import JSON_KERNELS, JsonCodec

SCHEMA = declared_schema({"n": "long", "tags": ["string"], "either": "long | string"})
RECORDS = [{"n": n, "tags": ["a\nb"] * (n % 3), "either": n if n % 2 else "x"} for n in range(200)]


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("model", "kernels"), [(JsonCodec, JSON_KERNELS), (AvroCodec, AVRO_KERNELS)])
def test_messages_make_the_round_trip_and_damaged_ones_stand_alone(monkeypatch, model, kernels, fast):
    monkeypatch.setattr(kernels, "serve", lambda _: fast)
    codec, batch = model(SCHEMA), from_records(RECORDS, SCHEMA)
    messages = codec.to_messages(batch)
    assert codec.to_messages(batch.slice(7, 90)) == messages[7:97]  # as for pushes that share a commit
    damaged = {3: messages[3][:-1], 4: b"", 150: messages[150] + messages[151]}
    decoded = codec.from_messages([damaged.get(row, message) for row, message in enumerate(messages)])
    sound = [row for row in range(len(RECORDS)) if row not in damaged]
    assert [bad.position for bad in decoded.unreadable] == list(damaged)
    assert decoded.positions.tolist() == sound
    assert decoded.batch.equals(batch.take(sound))


@pytest.mark.parametrize("kernels", [JSON_KERNELS, AVRO_KERNELS])
def test_a_large_batch_has_the_kernels_loaded_for_later_ones(kernels):
    kernels.serve(10_000)
    assert kernels.loaded.wait(300)
    assert kernels.serve(10_000)
    assert not kernels.serve(1)
