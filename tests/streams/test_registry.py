"""Avro through a schema registry. The other side of each test is confluent-kafka's own serializer."""

import json
from contextlib import suppress

import fastavro
import pyarrow.parquet as pq
import pytest

import refold
from refold.errors import PipelineError, RunError
from refold.storage.schema_registry import RegistrySettings, SchemaRegistry, UnusableSchemaError
from support.apicurio import PASSWORD, USER
from support.cluster import Cluster
from support.daemons import free_port
from support.server import client_of
from support.streams import NUMBERS, eventually, numbers, push, read, save, status

confluent = pytest.importorskip("confluent_kafka.schema_registry")
avro = pytest.importorskip("confluent_kafka.schema_registry.avro")
serialization = pytest.importorskip("confluent_kafka.serialization")


def record(name, /, **fields):
    entries = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": entries}


class Registry:
    def __init__(self, url, cluster):
        self.settings = {"url": url}
        self.client = confluent.SchemaRegistryClient(self.settings)
        self.cluster = cluster

    def save(self, pipeline, *streams, **settings):
        self.cluster.save(pipeline, *streams, format="avro", registry=self.settings | settings)

    def subject(self, stream, part="value"):
        return f"{self.cluster.topic(stream)}-{part}"

    def register(self, subject, schema, references=()):
        return self.client.register_schema(
            subject, confluent.Schema(json.dumps(schema), "AVRO", list(references))
        )

    def encode(self, stream, schema, value, part="value"):
        context = serialization.SerializationContext(self.cluster.topic(stream), part)
        return avro.AvroSerializer(self.client, json.dumps(schema))(value, context)

    def decode(self, stream, message, part="value"):
        context = serialization.SerializationContext(self.cluster.topic(stream), part)
        return avro.AvroDeserializer(self.client)(message, context)


@pytest.fixture
def registry(registry_url, cluster):
    return Registry(registry_url, cluster)


def test_each_message_is_read_with_its_writers_schema(cluster, registry):
    registry.save(
        "name: copy\nfrom: {stream: numbers, schema: {n: long, note: string}}\nto: {stream: out}", ["numbers"]
    )
    old, new = record("N", n="int"), record("N", extra="double", note=["string", "null"], n="long")
    values = [
        registry.encode("numbers", old, {"n": 1}),
        registry.encode("numbers", new, {"extra": 0.5, "note": "new", "n": 2**40}),
        b"\0\x7f\0\0\0\2",
        registry.encode("numbers", record("N", n={"type": "array", "items": "int"}), {"n": []}),
        b'{"n": 1}',
        registry.encode("numbers", old, {"n": 9}) + b"x",
        registry.encode("numbers", old, {"n": 3}),
    ]
    cluster.send("numbers", *((None, value) for value in values))
    with cluster.served() as client:
        expected = [{"n": 1, "note": None}, {"n": 2**40, "note": "new"}, {"n": 3, "note": None}]
        assert read(client, "out", 3) == expected
        assert [each for each in read(client, "numbers") if isinstance(each, dict)] == expected
        why = {bad["number"]: bad["reason"] for bad in read(client, "copy.rejects", 4)}
    assert list(why) == [2, 3, 4, 5]
    assert "has no schema with the id 2130706432" in why[2]
    assert "does not fit the stream's" in why[3]
    assert "a zero byte" in why[4]


def test_written_schemas_are_registered(cluster, registry):
    registry.save(NUMBERS + "to: {stream: out, key: {id: .n}, tombstone: .n < 0}")
    with cluster.served() as client:
        push(client, "numbers", numbers(1, -1))
        status(client, state="running")
        assert read(client, "out", 2) == [{"n": 1}, None]
    assert [
        (registry.decode("out", key, "key"), registry.decode("out", value))
        for key, value in cluster.messages("out")
    ] == [({"id": 1}, {"n": 1}), ({"id": -1}, None)]
    assert {registry.subject("out"), registry.subject("out", "key")} <= set(registry.client.get_subjects())


def test_a_subject_is_written_as_its_own_producers_write_it(cluster, registry):
    schema = record("Agreed", note=["string", "null"], n="int") | {"doc": "Ours."}
    registry.register(subject := f"{cluster.prefix}.agreed", schema)
    registry.register(subject, record("Agreed", n="long"))
    registry.register(keys := registry.subject("out", "key"), {"type": "long"})
    target = f"schema: 'registry://{subject}/versions/1', key: .n, key_schema: 'registry://{keys}'"
    registry.save("name: copy\n" + NUMBERS + f"to: {{stream: out, {target}}}", ["out"], auto_register=False)
    with cluster.served() as client:
        push(client, "numbers", numbers(2**40, 7))
        status(client, state="running")
        read(client, "out", 1)
        assert [bad["number"] for bad in read(client, "copy.rejects", 1)] == [0]
    ((key, value),) = cluster.messages("out")
    assert key == registry.client.get_latest_version(keys).schema_id.to_bytes(5) + b"\x0e"
    assert value == registry.client.get_version(subject, 1).schema_id.to_bytes(5) + b"\x02\x0e"
    assert registry.subject("out") not in registry.client.get_subjects()


@pytest.mark.parametrize(
    ("registers", "said"), [(False, "`auto_register` is off"), (True, "refused a new schema")]
)
def test_a_schema_that_may_not_be_registered_loses_no_record(cluster, registry, registers, said):
    registry.register(registry.subject("out"), record("Record", n="string"))
    registry.client.set_compatibility(registry.subject("out"), "BACKWARD")
    registry.save(NUMBERS + "to: {stream: out}", ["out"], auto_register=registers)
    with cluster.served() as client:
        push(client, "numbers", numbers(1))
        assert said in status(client, state="retrying", lag={"numbers": 1})["error"]


def test_messages_wait_while_the_registry_is_away(cluster, registry, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PASSWORD", "s3cr3t")
    save(tmp_path, "name: copy\n" + NUMBERS + "to: {stream: out}")
    cluster.send("numbers", (None, registry.encode("numbers", record("N", n="long"), {"n": 1})))
    away = {"url": f"http://127.0.0.1:{free_port()}", "user": "refold", "password": "${env:PASSWORD}"}
    for settings, said in (
        (away, "refused"),
        ({"url": registry.settings["url"] + "/wrong"}, "check its `url`"),
    ):
        cluster.profile(["numbers"], format="avro", registry=settings)
        with cluster.served() as client:
            assert said in status(client, state="retrying")["error"]
    assert "s3cr3t" not in caplog.text
    cluster.profile(["numbers"], format="avro", registry=registry.settings)
    with cluster.served() as client:
        assert read(client, "out", 1) == numbers(1)
        assert read(client, "copy.rejects") == []


def test_a_file_takes_a_subjects_schema_with_its_references(cluster, registry, tmp_path):
    registry.register(money := f"{cluster.prefix}.money", record("Money", cents="long"))
    order = record("Order", net="shop.Money", gross=["null", "Money"])
    registry.register(
        orders := f"{cluster.prefix}.orders", order, [confluent.SchemaReference("shop.Money", money, 1)]
    )
    cluster.profile(registry=registry.settings)
    pipeline = "from: {inline: [{gross: {cents: 6}, net: {cents: 5}}]}\nto: {path: out.avro, schema: 'registry://%s'}"
    save(tmp_path, pipeline % orders)
    refold.load(tmp_path / "pipeline.yaml").run(profile="kafka")
    with (tmp_path / "out.avro").open("rb") as file:
        reader = fastavro.reader(file)
        assert (reader.writer_schema["name"], list(reader)) == (
            "shop.Order",
            [{"net": {"cents": 5}, "gross": {"cents": 6}}],
        )
    for wrong, said in ((orders[:-1], f"did you mean {orders}"), (f"{orders}/versions/9", "no version 9")):
        save(tmp_path, pipeline % wrong)
        with pytest.raises(PipelineError, match=said):
            refold.load(tmp_path / "pipeline.yaml").check(profile="kafka")


def test_a_debezium_topic_keeps_a_table_current(cluster, registry, example):
    cluster.folder = folder = example("debezium")
    text = (folder / "pipeline.yaml").read_text()
    save(folder, text.replace("shop.public.customers", cluster.topic("customers")))
    cluster.profile(["customers"], format="avro", registry=registry.settings)
    cluster.create("customers", 3)

    def change(op, id, name=None, **more):
        row = record("Value", id="int", name=["null", "string"], **{key: ["null", "string"] for key in more})
        envelope = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
        state = {"id": id, "name": name, **more}
        value = {"before": state if op == "d" else None, "after": None if op == "d" else state, "op": op}
        key = registry.encode("customers", record("Key", id="int"), {"id": id}, "key")
        return key, op and registry.encode("customers", envelope, value)

    def table():
        with suppress(FileNotFoundError):
            return {
                row["id"]: row["name"] for row in pq.read_table(folder / "out/customers.parquet").to_pylist()
            }

    cluster.send("customers", *(change("r", id, f"name {id}") for id in range(5)), change("u", 0, "Ann"))
    with cluster.served() as client:
        eventually(lambda: table() == {0: "Ann", **{id: f"name {id}" for id in range(1, 5)}})
        gone = [change("d", 1), change(None, 1), change(None, 2), change("d", 3), change(None, 3)]
        cluster.send("customers", *gone, change("c", 3, "Back", email="a new column"))
        eventually(lambda: table() == {0: "Ann", 3: "Back", 4: "name 4"})
    cluster.send("customers", change(None, 0), change("u", 4, "Dee"))
    with cluster.served() as client:
        eventually(lambda: table() == {3: "Back", 4: "Dee"})
        assert read(client, "customers-from-debezium.rejects") == []


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://ann:s3cr3t@127.0.0.1:1"},
        {"password": "s3cr3t"},
        {"client": {"bearer.auth.token": "s3cr3t"}},
    ],
)
def test_a_secret_in_the_profile_is_refused_unshown(tmp_path, settings):
    save(tmp_path, NUMBERS + "to: {stream: out}")
    Cluster("127.0.0.1:1", tmp_path).profile(registry={"url": "http://127.0.0.1:1"} | settings)
    with pytest.raises(PipelineError, match="schema_registry") as failure:
        client_of(tmp_path, "kafka")
    assert "s3cr3t" not in str(failure.value)


def test_signing_in_and_a_refusal_that_is_not_taken_for_a_missing_schema(guarded_registry_url, monkeypatch):
    def signed_in(password):
        monkeypatch.setenv("PASSWORD", password)
        return SchemaRegistry(
            RegistrySettings(url=guarded_registry_url, user=USER, password="${env:PASSWORD}")
        )

    schema = record("N", n="long")
    id = signed_in(PASSWORD).id_of("numbers-value", json.dumps(schema).encode())
    assert json.loads(signed_in(PASSWORD).by_id(id)) == schema
    for stranger in (SchemaRegistry(RegistrySettings(url=guarded_registry_url)), signed_in("wr0ng")):
        with pytest.raises(RunError, match="check its `user` and `password`") as failure:
            stranger.by_id(id)
        assert not isinstance(failure.value, UnusableSchemaError)
        assert "wr0ng" not in str(failure.value)
