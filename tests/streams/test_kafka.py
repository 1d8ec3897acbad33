import io
import json
from contextlib import closing
from decimal import Decimal

import fastavro
import pytest

from refold.errors import PipelineError, RunError
from refold.streams.checkpoint import Checkpoint
from support.cluster import Cluster, admin, kafka
from support.daemons import free_port
from support.pipelines import json_lines
from support.server import client_of
from support.streams import NUMBERS, deploy, fail_once, in_files, numbers, push, read, save, status

READING = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": "n", "type": "long"}, {"name": "note", "type": ["null", "string"]}],
}


def as_json(*values):
    return [b'{"n":%d}' % value for value in values]


def as_avro(record):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, READING, record)
    return stream.getvalue()


def test_sensors(cluster, example):
    cluster.folder = folder = example("sensors")
    cluster.profile(["sensors", "warm_sensors"])
    expected = json_lines(folder / "expected/warm_sensors.jsonl")
    with cluster.served() as client:
        for repeated in (False, True):
            body, key = (folder / "push.json").read_bytes(), {"Idempotency-Key": "once"}
            assert (
                client.post("/streams/sensors/records", content=body, headers=key).json()["repeated"]
                == repeated
            )
        assert read(client, "warm_sensors", len(expected)) == expected
        status(client, lag={"sensors": 0}, waiting=0)
    assert [json.loads(value, parse_float=Decimal) for value in cluster.consume("warm_sensors")] == expected
    assert len(cluster.consume("sensors")) == 12


def test_partitions_aborted_records_and_bad_messages_into_files(cluster, tmp_path):
    cluster.save("name: copy\n" + NUMBERS + "to: [{path: out, format: jsonl}, {stream: out}]", ["numbers"])
    cluster.produce("numbers", as_json(-1, -2, -3), 3, abort=True)
    cluster.produce("numbers", [*as_json(*range(9)), b"{oops", None, b'{\n"n":\n9}'], 3)
    with cluster.served() as client:
        assert sorted(record["n"] for record in read(client, "out", 10)) == list(range(10))
        assert {bad["record"] for bad in read(client, "copy.rejects", 2)} == {"{oops", ""}
        page = client.get("/streams/numbers/records?limit=5").json()
        rest = client.get("/streams/numbers/records", params={"offset": page["next"]}).json()
        assert (len(page["records"]), len(rest["records"])) == (5, 7)
    assert sorted(record["n"] for record in in_files(tmp_path / "out")) == list(range(10))


@pytest.mark.parametrize("schema_id", [None, 7])
def test_avro_in_and_out(cluster, tmp_path, schema_id):
    save(tmp_path, json.dumps(READING), "reading.avsc")
    cluster.save(
        "name: copy\nfrom: {stream: numbers, schema: reading.avsc}\nto: {stream: out}",
        format="avro",
        topic_settings={"schema_id": schema_id} if schema_id else {},
    )
    records = [{"n": 2**62, "note": "é"}, {"n": -1, "note": None}, {"n": 3, "note": "pushed"}]
    messages = [(b"\0\0\0\0\7" if schema_id else b"") + as_avro(record) for record in records]
    cluster.produce("numbers", [messages[0], messages[0][:-1], messages[0] + b"x", messages[1]])
    with cluster.served() as client:
        push(client, "numbers", records[2:])
        status(client, state="running")
        assert read(client, "out", 3) == records
        assert [bad["number"] for bad in read(client, "copy.rejects")] == [1, 2]
    assert cluster.consume("out") == messages


def test_pipelines_must_agree_on_the_schema_of_an_avro_stream(cluster, tmp_path):
    writer = NUMBERS + "steps: [add: {one: 1}, field_selector: [.one]]\nto: {stream: out%s}"
    save(tmp_path, writer % "")
    save(tmp_path, "from: {stream: out, schema: {one: double}}\nto: {stream: copy}", "reader.yaml")
    cluster.profile(["out"], format="avro")
    with cluster.served() as client:
        assert "reader.yaml has another schema" in status(client, state="failed")["error"]
        save(tmp_path, writer % ", schema: {one: double}")
        deploy(client).raise_for_status()
        push(client, "numbers", numbers(5))
        assert read(client, "copy", 1) == [{"one": 1}]


def test_records_that_kafka_deleted_unread_are_reported(cluster):
    cluster.save("name: copy\n" + NUMBERS + "to: {stream: out}", ["numbers"])
    cluster.create("numbers")
    with cluster.served() as client:
        status(client, state="running")
    cluster.produce("numbers", as_json(0, 1, 2))
    deleter = admin.AdminClient(cluster.settings)
    for done in deleter.delete_records([kafka.TopicPartition(cluster.topic("numbers"), 0, 2)]).values():
        done.result()
    with cluster.served() as client:
        assert read(client, "out", 1) == numbers(2)
        assert "deleted the offsets 0 to 1" in read(client, "copy.rejects")[0]["reason"]


def test_what_kafka_committed_is_not_sent_again(cluster, monkeypatch):
    """The failure stands for a crash between Kafka's commit and the log's."""
    cluster.save(NUMBERS + "to: {stream: out}", ["out"])
    failures = fail_once(monkeypatch, Checkpoint, "clear")
    with cluster.served() as client:
        push(client, "numbers", numbers(1, 2))
        status(client, lag={"numbers": 0}, waiting=0)
        push(client, "numbers", numbers(3))
        read(client, "out", 3)
    assert not failures
    assert cluster.consume("out") == as_json(1, 2, 3)


def test_kafka_to_kafka_survives_the_loss_of_the_log(cluster, tmp_path):
    cluster.save(NUMBERS + "to: {stream: out}")
    for count in (1, 2):
        with cluster.served() as client:
            push(client, "numbers", numbers(count))
            read(client, "out", count)
            status(client, lag={"numbers": 0}, waiting=0)
        (tmp_path / ".refold").rename(tmp_path / f".lost-{count}")
    assert cluster.consume("out") == as_json(1, 2)


def test_a_record_too_large_for_a_message_is_a_bad_one(cluster):
    cluster.save(
        "name: copy\nfrom: {stream: texts, schema: {text: string}}\nto: {stream: out}",
        ["out"],
        max_message_bytes=1000,
    )
    with cluster.served() as client:
        push(client, "texts", [{"text": "x" * 1000}, {"text": "fits"}])
        assert read(client, "out", 1) == [{"text": "fits"}]
        assert "larger than a message" in read(client, "copy.rejects", 1)[0]["reason"]


@pytest.mark.parametrize("settings", [{}, {"max_message_bytes": 100_000}])
def test_batches_stay_within_the_topics_limit(cluster, settings):
    cluster.save("from: {stream: texts, schema: {text: string}}\nto: {stream: out}", ["out"], **settings)
    cluster.create("out", config={"max.message.bytes": "100000"})
    records = [{"text": "x" * size} for size in [*range(1000), 99_909]]
    with cluster.served() as client:
        push(client, "texts", records)
        assert read(client, "out", len(records)) == records


def test_a_record_past_a_topics_lower_limit_is_named(cluster):
    cluster.save("from: {stream: texts, schema: {text: string}}\nto: {stream: out}", ["out"])
    cluster.create("out", config={"max.message.bytes": "1000"})
    with cluster.served() as client:
        push(client, "texts", [{"text": "x" * 1000}])
        assert "max.message.bytes is 1,000" in status(client, state="retrying")["error"]


def test_a_tombstone_and_an_empty_message_are_bad_records_that_say_so(cluster):
    cluster.save("name: copy\n" + NUMBERS + "to: {stream: out}", ["numbers"])
    cluster.produce("numbers", [*as_json(1), None, b"", *as_json(2)])
    with cluster.served() as client:
        assert read(client, "out", 2) == numbers(1, 2)
        assert [(bad["number"], bad["reason"]) for bad in read(client, "copy.rejects", 2)] == [
            (1, "the message is a tombstone: it has no value, and deletes the key 'key 1'"),
            (2, "the message is empty"),
        ]


@pytest.mark.parametrize(
    ("protocol", "cause"), [("SASL_PLAINTEXT", "Invalid username or password"), ("SASL_SSL", "SSL handshake")]
)
def test_a_failed_sign_in_gives_its_cause(kafka_server, kafka_sasl_port, monkeypatch, protocol, cause):
    from refold.connectors.brokers.kafka import Kafka

    monkeypatch.setenv("PASSWORD", "s3cr3t")
    client = {"security.protocol": protocol, "sasl.mechanism": "PLAIN", "sasl.username": "refold"}
    servers = f"127.0.0.1:{kafka_sasl_port}"
    broker = Kafka(servers=servers, password="${env:PASSWORD}", client=client, timeout="2s")
    with closing(broker.browser()) as browser:
        for attempt in (
            lambda: broker.session("name", "log"),
            lambda: browser.extents("topic"),
            broker.check,
        ):
            with pytest.raises(RunError, match=cause) as failure:
                attempt()
            assert "s3cr3t" not in str(failure.value)


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_records_flow_over_tls(cluster, kafka_tls, tmp_path, monkeypatch, way):
    monkeypatch.setenv("PASSWORD", "test-only")
    save(tmp_path, NUMBERS + "to: {stream: out, key: .n}")
    if way == "certificate":
        own = {"ssl.certificate.location": kafka_tls.certificate, "ssl.key.location": kafka_tls.key}
        settings = {"servers": f"127.0.0.1:{kafka_tls.ssl_port}"}
    else:
        own = {"security.protocol": "SASL_SSL", "sasl.mechanism": way, "sasl.username": "refold"}
        settings = {"servers": f"127.0.0.1:{kafka_tls.sasl_port}", "password": "${env:PASSWORD}"}
    trusting = {"security.protocol": "SSL", "ssl.ca.location": kafka_tls.certificate}
    cluster.profile(client=trusting | own, **settings)
    with cluster.served() as client:
        push(client, "numbers", numbers(1, 2))
        assert read(client, "out", 2) == numbers(1, 2)
    assert cluster.consume("out") == as_json(1, 2)


@pytest.mark.parametrize(
    ("trusts", "cause"), [(True, "invalid credentials"), (False, "certificate verify failed")]
)
def test_a_failure_over_tls_gives_its_cause(cluster, kafka_tls, tmp_path, monkeypatch, caplog, trusts, cause):
    monkeypatch.setenv("PASSWORD", "s3cr3t")
    save(tmp_path, NUMBERS + "to: {stream: out}")
    own = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "sasl.username": "refold"}
    own |= {"ssl.ca.location": kafka_tls.certificate} if trusts else {}
    cluster.profile(
        servers=f"127.0.0.1:{kafka_tls.sasl_port}", password="${env:PASSWORD}", client=own, timeout="3s"
    )
    with cluster.served() as client:
        error = status(client, state="retrying")["error"]
    assert cause in error
    assert "s3cr3t" not in error + caplog.text


def test_records_wait_while_the_cluster_is_away(cluster):
    cluster.save(NUMBERS + "to: {stream: out}", ["out"], servers=f"127.0.0.1:{free_port()}", timeout="1s")
    with cluster.served() as client:
        push(client, "numbers", numbers(1, 2))
        assert "Kafka at 127.0.0.1" in status(client, state="retrying", lag={"numbers": 2})["error"]
    cluster.profile(["out"])
    with cluster.served() as client:
        assert read(client, "out", 2) == numbers(1, 2)


@pytest.mark.parametrize("setting", ["isolation.level", "sasl.password"])
def test_unsafe_client_settings_are_refused(tmp_path, setting):
    save(tmp_path, NUMBERS + "to: {stream: out}")
    Cluster("127.0.0.1:1", tmp_path).profile(client={setting: "plain"})
    with pytest.raises(PipelineError, match=setting):
        client_of(tmp_path, "kafka")
