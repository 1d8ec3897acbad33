import json
from uuid import uuid4

import pytest

from support.server import client_of
from support.streams import save

kafka = pytest.importorskip("confluent_kafka")
admin = pytest.importorskip("confluent_kafka.admin")


class Cluster:
    """Topics and groups of one test's own, and plain clients for them."""

    def __init__(self, server, folder):
        self.settings = {"bootstrap.servers": server}
        self.folder = folder
        self._created = set()
        self.prefix = uuid4().hex[:8]

    def topic(self, stream):
        return f"{self.prefix}.{stream}"

    def profile(self, streams=("numbers", "out"), topic_settings=None, registry=None, others=(), **settings):
        topics = {stream: {"name": self.topic(stream), **(topic_settings or {})} for stream in streams}
        own = {"servers": self.settings["bootstrap.servers"], "group": self.prefix, "timeout": "60s"}
        connection = {**own, "only": list(streams), "topics": topics, **settings}
        connections = {
            "kafka": connection,
            **dict(others),
            **({"schema_registry": registry} if registry else {}),
        }
        profiles = {"profiles": {"kafka": {"connections": connections}}}
        save(self.folder, json.dumps(profiles), "refold.yaml")

    def save(self, pipeline, *streams, **settings):
        save(self.folder, pipeline)
        self.profile(*streams, **settings)

    def served(self):
        return client_of(self.folder, "kafka")

    def create(self, stream, partitions=1, config=None):
        if stream in self._created:
            return
        self._created.add(stream)
        client = admin.AdminClient(self.settings)
        topic = admin.NewTopic(self.topic(stream), partitions, config=config or {})
        for done in client.create_topics([topic]).values():
            done.result()

    def produce(self, stream, values, partitions=1, abort=False):
        self.create(stream, partitions)
        producer = kafka.Producer({**self.settings, "transactional.id": f"{self.prefix}.test"})
        producer.init_transactions(60)
        producer.begin_transaction()
        for index, value in enumerate(values):
            producer.produce(self.topic(stream), value, f"key {index}", partition=index % partitions)
        producer.flush(60)
        (producer.abort_transaction if abort else producer.commit_transaction)(60)

    def send(self, stream, *messages):
        """Each is a key, a value, and perhaps headers."""
        self.create(stream)
        producer = kafka.Producer({**self.settings, "partitioner": "murmur2_random"})
        for key, value, *headers in messages:
            producer.produce(self.topic(stream), value, key, headers=headers)
        assert producer.flush(60) == 0

    def messages(self, stream, partition=0):
        consumer = kafka.Consumer({**self.settings, "group.id": "test", "enable.partition.eof": True})
        consumer.assign([kafka.TopicPartition(self.topic(stream), partition, 0)])
        found = []
        while not (message := consumer.poll(60)).error():
            found.append((message.key(), message.value(), *(message.headers() or ())))
        consumer.close()
        return found

    def consume(self, stream):
        return [message[1] for message in self.messages(stream)]
