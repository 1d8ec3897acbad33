"""Where a profile keeps its streams."""

import itertools
from collections.abc import Iterable

import pyarrow as pa
from msgspec import Struct

from refold.errors import PipelineError, mistake
from refold.pipeline.profiles import Profile
from refold.pipeline.validation import Mistakes
from refold.planning.sources import is_registered
from refold.plugins import registry
from refold.plugins.validation import validate
from refold.storage.schema_registry import CONNECTION, SchemaRegistry
from refold.streams.broker import Broker, Codec, Decode, Topic
from refold.streams.log import REJECTS_ENDING, Retention

TOPIC = "topic:"
StreamSchema = tuple[str, str, pa.Schema]  # a pipeline's file, a stream, and its schema there


def is_place(connection: str) -> bool:
    """Whether it says where streams are kept. All deployments share that, so it is the server's."""
    return connection in ("streams", CONNECTION) or connection in registry.installed("brokers")


class Places(Struct, frozen=True):
    limits: Retention
    broker: Broker | None = None
    schema_registry: SchemaRegistry | None = None

    @classmethod
    def of(cls, profile: Profile) -> "Places":
        limits, broker, schemas, mistakes = Retention(), None, None, Mistakes()
        at = ("profiles", profile.name, "connections")
        with mistakes.under(*at, "streams"):
            limits = validate(Retention, profile.connections.get("streams", {}))
        for name in sorted(registry.installed("brokers").keys() & profile.connections.keys())[:1]:
            with mistakes.under(*at, name):
                broker = validate(registry.load("brokers", name), profile.connections[name])
        with mistakes.under(*at, CONNECTION):
            schemas = SchemaRegistry.of(profile.connections)
        if mistakes:
            raise PipelineError(mistakes)
        return cls(limits, broker, schemas)

    def broker_of(self, stream: str) -> Broker | None:
        """None for a stream of the embedded log."""
        if self.broker is None or stream.endswith(REJECTS_ENDING):
            return None
        return self.broker if self.broker.only is None or stream in self.broker.only else None

    def registry_of(self, stream: str) -> SchemaRegistry | None:
        """The registry that has the schemas of the stream's messages."""
        if (broker := self.broker_of(stream)) is None or broker.is_json(stream):
            return None
        topic = broker.topics.get(stream, Topic())
        return self.schema_registry if topic.registry and topic.schema_id is None else None

    def decoder(self, stream: str, schema: pa.Schema) -> Decode:
        """For values or keys on the broker."""
        from refold.streams.avro_messages import RegistryReader

        assert self.broker
        schemas = self.registry_of(stream)
        return (
            RegistryReader(schema, schemas) if schemas else self.broker.codec(stream, schema)
        ).from_messages

    def encoder(self, stream: str, schema: pa.Schema, part: str = "value", declared: object = None) -> Codec:
        """It asks a registry now, so that its failures are those of records. `declared` names `schema`."""
        from refold.streams.avro_messages import AvroCodec, registered_id

        assert self.broker
        if not (schemas := self.registry_of(stream)):
            return self.broker.codec(stream, schema)
        named = str(declared) if is_registered(declared) else None
        return AvroCodec(schema, registered_id(schema, schemas, f"{self.broker.topic(stream)}-{part}", named))

    def check_agreement(self, own: Iterable[StreamSchema], others: Iterable[StreamSchema]) -> None:
        """An Avro message does not carry its schema, so one that is read with another gives wrong values."""
        for (_, stream, schema), (file, other_stream, other_schema) in itertools.product(own, others):
            broker = self.broker_of(stream)
            if stream == other_stream and broker and not (broker.is_json(stream) or self.registry_of(stream)):
                from refold.streams.avro_messages import canonical_form

                if canonical_form(schema) != canonical_form(other_schema):
                    hint = "give the same `schema` to every `from` and `to` of this stream"
                    raise mistake(f"{file} has another schema for the Avro stream {stream}", hint=hint)

    def source(self, stream: str) -> str:
        """What positions in the stream are kept under. Those in the log mean nothing on a broker."""
        broker = self.broker_of(stream)
        return TOPIC + broker.topic(stream) if broker else stream
