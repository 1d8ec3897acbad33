"""Where a profile keeps its streams."""

from dataclasses import dataclass

from refold.errors import PipelineError
from refold.pipeline.profiles import Profile
from refold.pipeline.validation import Mistakes, validate
from refold.plugins import registry
from refold.streams.broker import Broker
from refold.streams.log import REJECTS_ENDING, Retention

TOPIC = "topic:"


@dataclass(frozen=True)
class Places:
    limits: Retention
    broker: Broker | None = None

    @classmethod
    def of(cls, profile: Profile) -> "Places":
        limits, broker, mistakes = Retention(), None, Mistakes()
        at = ("profiles", profile.name, "connections")
        with mistakes.under(*at, "streams"):
            limits = validate(Retention, profile.connections.get("streams", {}))
        for name in sorted(registry.installed("brokers").keys() & profile.connections.keys())[:1]:
            with mistakes.under(*at, name):
                broker = validate(registry.load("brokers", name), profile.connections[name])
        if mistakes:
            raise PipelineError(mistakes)
        return cls(limits, broker)

    def broker_of(self, stream: str) -> Broker | None:
        """None for a stream of the embedded log."""
        if self.broker is None or stream.endswith(REJECTS_ENDING):
            return None
        return self.broker if self.broker.only is None or stream in self.broker.only else None

    def source(self, stream: str) -> str:
        """What positions in the stream are kept under. Those in the log mean nothing on a broker."""
        broker = self.broker_of(stream)
        return TOPIC + broker.topic(stream) if broker else stream
