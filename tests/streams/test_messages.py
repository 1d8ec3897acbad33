"""Keys, headers and tombstones."""

import json

import pytest

import refold
from refold.errors import PipelineError
from refold.streams.checkpoint import Checkpoint
from refold.testing.cases import problems, read_cases
from support.cluster import Cluster
from support.server import client_of
from support.streams import NUMBERS, fail_once, numbers, push, read, save, status

WITH_MESSAGE = "name: copy\nfrom: {stream: numbers, schema: {n: long}, message: about%s}\n"
# What `Utils.murmur2` gives in Kafka's Java client.
JAVAS_HASHES = {
    "21": -973932308,
    "foobar": -790332482,
    "a-little-bit-long-string": -985981536,
    "abc": 479470107,
}


def reasons(client, count):
    return {bad["number"]: bad["reason"] for bad in read(client, "copy.rejects", count)}


def test_a_topic_is_copied_with_keys_headers_and_tombstones(cluster):
    source = WITH_MESSAGE % ", key_schema: bytes, header_type: bytes"
    cluster.save(source + "to: {stream: out, message: about, schema: {n: long}}")
    messages = [
        (b"\xff", b'{"n":1}', ("trace", b"\0\xfe"), ("none", None)),
        (None, b'{"n":2}'),
        (b"\xff", None, ("why", b"gone")),
        (b"", b'{"n":null}'),
    ]
    cluster.send("numbers", *messages)
    with cluster.served() as client:
        assert read(client, "out", 4) == [{"n": 1}, {"n": 2}, None, {"n": None}]
    assert cluster.messages("out") == messages


def test_what_a_message_has_becomes_a_field(cluster):
    cluster.save(WITH_MESSAGE % "" + "to: {stream: out}", ["numbers"])
    good = [("é", b'{"n":1}', ("a", b"old"), ("a", b"new")), ("é", None)]
    bad = [(b"\xff", b"{}"), ("k", b"{}", ("trace", b"\xff")), ("k", b""), ("k", b"{oops")]
    cluster.send("numbers", good[0], *bad, good[1])
    with cluster.served() as client:
        records, why = read(client, "out", 2), reasons(client, 4)
    assert all(record["about"].pop("timestamp").startswith("20") for record in records)
    about = {"key": "é", "partition": 0}
    assert records == [
        {"n": 1, "about": {**about, "headers": {"a": "new"}, "tombstone": False, "offset": 0}},
        {"n": None, "about": {**about, "headers": {}, "tombstone": True, "offset": 5}},
    ]
    assert list(why) == [1, 2, 3, 4]
    assert "`key_schema`" in why[1]
    assert "`header_type: bytes`" in why[2]


def test_each_key_goes_in_order_to_the_partition_that_java_picks(cluster):
    cluster.save("from: {stream: in, schema: {id: string, n: long}}\nto: {stream: out, key: .id}", ["out"])
    cluster.create("out", 7)
    with cluster.served() as client:
        for start in (0, 100):
            push(client, "in", [{"id": key, "n": start + n} for n in range(100) for key in JAVAS_HASHES])
        read(client, "out", 800)
    for key, hashed in JAVAS_HASHES.items():
        found = cluster.messages("out", (hashed & 0x7FFFFFFF) % 7)
        assert [json.loads(value)["n"] for its, value in found if its == key.encode()] == list(range(200))


def test_computed_keys_headers_and_tombstones_are_sent_once(cluster, monkeypatch):
    failures = fail_once(monkeypatch, Checkpoint, "clear")
    options = "key: {id: .n}, headers: {twice: .n * 2, from: '\"here\"', big: .text}, tombstone: .n < 0"
    source = "name: copy\nfrom: {stream: in, schema: {n: long, text: string}}\n"
    cluster.save(source + f"to: {{stream: out, {options}}}", ["out"], max_message_bytes=1000)
    with cluster.served() as client:
        push(client, "in", [{"n": 1}, {"n": 2, "text": "x" * 500}, {"n": -1}])
        assert "larger than a message" in reasons(client, 1)[1]
        read(client, "out", 2)
        status(client, waiting=0)
    assert not failures
    assert cluster.messages("out") == [
        (b'{"id":1}', b'{"n":1,"text":null}', ("twice", b"2"), ("from", b"here"), ("big", None)),
        (b'{"id":-1}', None, ("twice", b"-2"), ("from", b"here"), ("big", None)),
    ]


def test_the_embedded_log_takes_a_keyed_destination(tmp_path):
    save(tmp_path, "name: copy\n" + NUMBERS + "to: {stream: out, key: .n}")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, None, 2))
        assert read(client, "out", 2) == numbers(1, 2)
        assert reasons(client, 1) == {1: "the key is null"}


@pytest.mark.parametrize(
    ("profile", "source", "target", "said"),
    [
        ("local", ", message: m", "", "`message` needs Kafka: the embedded log"),
        ("local", "", ", headers: {a: .n}", "`headers` needs Kafka"),
        ("local", "", ", key: .n, tombstone: .n < 0", "`tombstone` needs Kafka"),
        ("kafka", ", message: n", "", "the records have a field 'n'"),
        ("kafka", ", mesage: m", "", "did you mean message"),
        ("kafka", ", key_schema: bytes", "", "`key_schema` goes with `message`"),
        ("kafka", "", ", key: .m", r"(?s)\.m.*\^"),
        ("kafka", "", ", key: [.n, .n]", "the parts of a key need names"),
        ("kafka", "", ", tombstone: .n < 0", "a tombstone needs a `key`"),
        ("kafka", "", ", message: n", "no field 'n' that is a record"),
        ("kafka", ", message: m", ", headers: {a: .m}", "expected a single value"),
        ("kafka", "", ", key: .n, key_schema: {a: long, b: long}", "unlike its schema"),
        ("kafka", "", ", key: .n, key_schema: long", "expected `string`, `bytes`, or a schema"),
        ("kafka", "", ", key: .n, key_schema: long.avsc", "is that of a record"),
        ("kafka", "", ", key: .n, schema: {m: long}", "no place for .n"),
        ("kafka", "", ", schema: 'registry://out'", "has no schema registry"),
    ],
)
def test_mistakes(tmp_path, profile, source, target, said):
    save(tmp_path, f"from: {{stream: numbers, schema: {{n: long}}{source}}}\nto: {{stream: out{target}}}")
    save(tmp_path, '"long"', "long.avsc")
    Cluster("127.0.0.1:1", tmp_path).profile()
    with pytest.raises(PipelineError, match=said):
        refold.load(tmp_path / "pipeline.yaml").check(profile=profile)


def test_a_broker_without_keys_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("refold.connectors.brokers.kafka.Kafka.has_keys", False)
    save(tmp_path, NUMBERS + "to: {stream: out, key: .n}")
    Cluster("127.0.0.1:1", tmp_path).profile()
    with pytest.raises(PipelineError, match="this broker holds only records"):
        refold.load(tmp_path / "pipeline.yaml").check(profile="kafka")


def test_json_keys_and_a_batch_of_tombstones_alone(cluster):
    source = WITH_MESSAGE % ", key_schema: {id: long}"
    cluster.save(source + "to: {stream: out, message: about, headers: {by: .about.key.id}}")
    cluster.send("numbers", (b'{"id": 1}', None, ("old", b"x")), (b"1", None), (None, None))
    with cluster.served() as client:
        read(client, "out", 1)
        why = reasons(client, 2)
    assert "its key '1' is bad" in why[1]
    assert "a tombstone needs a key" in why[2]
    assert cluster.messages("out") == [(b'{"id":1}', None, ("old", b"x"), ("by", b"1"))]


def test_fixtures_may_have_the_messages_field(tmp_path):
    save(tmp_path, WITH_MESSAGE % "" + "steps: [field_selector: {id: .about.key, n: .n}]\nto: {stream: out}")
    case = "cases: [{name: keyed, given: [{n: 1, about: {key: a}}], expect: [{id: a, n: 1}]}]"
    save(tmp_path, case, "pipeline.test.yaml")
    pipeline, (case,) = read_cases(tmp_path / "pipeline.test.yaml")
    assert problems(pipeline, case) == []
