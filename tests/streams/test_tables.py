"""Streams that end in a SQLite or PostgreSQL table, which is read back with its own client."""

import json
import random
import threading
import time
from contextlib import suppress
from itertools import count

import httpx2
import pytest

from refold.streams.checkpoint import Checkpoint
from support.server import client_of, served
from support.streams import NUMBERS, deploy, eventually, fail_once, numbers, push, read, save, status

CHANGES = {
    "stream": "changes",
    "schema": {"id": "long", "position": "long", "op": "string", "name": "string"},
}
MERGE = {"mode": "merge", "key": ".id", "order": ".position", "delete": '.op === "d"'}


def save_into(database, source, *tables):
    to = [{"path": database.path, "table": "t", "roll_every": "1ms", **each} for each in tables]
    save(database.folder, json.dumps({"name": "feed", "from": source, "to": to}))


def change(id, position, op="u", name=None):
    return {"id": id, "position": position, "op": op, "name": name}


def arrived(client, read):
    return status(client, read=read, waiting=0, state="running")


def test_a_feed_of_changes_keeps_a_table_current(database, tmp_path):
    save_into(database, CHANGES, MERGE)
    with client_of(tmp_path) as client:
        push(client, "changes", [change(1, 1, name="Ann"), change(2, 5, name="Bo"), change(3, 3, name="Cy")])
        arrived(client, 3)
        push(client, "changes", [change(1, 7, name="Anna"), change(2, 4, name="stale"), change(None, 8)])
        push(client, "changes", [change(3, 9, "d"), change(4, 10, "d")])
        assert arrived(client, 8)["rejected"] == 1
        assert read(client, "feed.rejects")[0]["record"]["position"] == 8
        assert database.rows("SELECT id, name FROM t ORDER BY id") == [(1, "Anna"), (2, "Bo")]
        save_into(database, {**CHANGES, "schema": CHANGES["schema"] | {"city": "string"}}, MERGE)
        deploy(client).raise_for_status()
        push(client, "changes", [change(2, 11) | {"city": "Oslo"}])
        arrived(client, 9)
    assert database.rows("SELECT id, city FROM t ORDER BY id") == [(1, None), (2, "Oslo")]


def test_a_failure_after_the_tables_commit_repeats_nothing(database, tmp_path, monkeypatch):
    save_into(database, {"stream": "numbers", "schema": {"n": "long"}}, {})
    failures = fail_once(monkeypatch, Checkpoint, "clear")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, 2))
        eventually(lambda: not failures)
        push(client, "numbers", numbers(3))
        assert arrived(client, 3)["written"] == 3
    assert database.rows() == [(1,), (2,), (3,)]


def changes_of(number):
    chance = random.Random(number)
    return [change(chance.randrange(30), 10 * number + at, chance.choice("uud")) for at in range(10)]


def push_until_killed(client, acknowledged):
    with suppress(httpx2.TransportError):
        for number in count(len(acknowledged)):
            push(client, "changes", changes_of(number), str(number))
            acknowledged.append(number)


def test_kills_leave_the_tables_exact(database, tmp_path):
    save_into(database, CHANGES, MERGE, {"table": "history"})
    acknowledged, chance, written = [], random.Random(7), 0
    for _ in range(4):
        with served(tmp_path) as (process, client):
            pusher = threading.Thread(target=push_until_killed, args=(client, acknowledged))
            pusher.start()
            written = eventually(lambda: (now := status(client)["written"]) > written and now)  # noqa: B023
            time.sleep(chance.uniform(0, 0.2))
            process.kill()
            pusher.join()
    last = len(acknowledged)
    sent = [each for number in range(last + 1) for each in changes_of(number)]
    with client_of(tmp_path) as client:
        push(client, "changes", changes_of(last), str(last))
        assert arrived(client, len(sent))["written"] == 2 * len(sent)
    assert database.query("SELECT * FROM history ORDER BY position") == sent
    latest = sorted({each["id"]: each for each in sent}.items())
    assert database.query("SELECT * FROM t ORDER BY id") == [each for _, each in latest if each["op"] != "d"]


def test_tombstones_delete_rows_also_after_a_restart(database, cluster, tmp_path):
    profile = json.loads((tmp_path / "refold.yaml").read_text())["profiles"]["local"]
    cluster.profile(["people"], others=profile["connections"])
    cluster.create("people", 2)
    pipeline = {
        "from": {"stream": "people", "schema": {"name": "string"}, "message": "about"},
        "steps": [{"field_selector": {"id": ".about.key", "name": ".name", "gone": ".about.tombstone"}}],
        "to": database.table(mode="merge", key=".id", delete=".gone", roll_every="1ms"),
    }
    save(tmp_path, json.dumps(pipeline))
    first = [("a", b'{"name":"Ann"}'), ("b", b'{"name":"Bo"}'), ("c", b'{"name":"Cy"}'), ("c", None)]
    second = [("a", None), ("b", None), ("b", b'{"name":"Back"}'), ("unknown", None)]
    for messages, total, rows in ((first, 4, [("a", "Ann"), ("b", "Bo")]), (second, 8, [("b", "Back")])):
        cluster.send("people", *messages)
        with client_of(tmp_path, "kafka") as client:
            assert arrived(client, total)["rejected"] == 0
        assert database.rows("SELECT id, name FROM t ORDER BY id") == rows


def test_a_connection_changes_only_with_a_deploy(postgres, tmp_path):
    save(tmp_path, NUMBERS + f"to: {json.dumps(postgres.table(roll_every='1ms'))}")
    with client_of(tmp_path) as client:
        status(client, state="running")
    profiles = json.loads((tmp_path / "refold.yaml").read_text())
    profiles["profiles"]["local"]["connections"]["warehouse"]["user"] = "nobody"
    save(tmp_path, json.dumps(profiles), "refold.yaml")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        assert arrived(client, 1)["edited"] == ["the connection warehouse"]
        assert "nobody" in deploy(client).text
    assert postgres.rows() == [(1,)]
    assert not any(b"not a real" in path.read_bytes() for path in (tmp_path / ".refold").iterdir())


@pytest.fixture
def stuck(sqlite, tmp_path):
    """The record 1 has reached the table `t`, and waits for `picky`."""
    sqlite.run("CREATE TABLE picky (n INTEGER CHECK (n > 1))")
    save_into(sqlite, {"stream": "numbers", "schema": {"n": "long"}}, {"table": "t"}, {"table": "picky"})
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        assert "CHECK" in status(client, state="retrying", waiting=1)["error"]
        yield client


@pytest.mark.parametrize(
    ("tables", "rejected"),
    [
        ([{"table": "t"}, {"table": "other"}], 0),
        ([{"table": "t"}, {"table": "other", "mode": "merge", "key": ".added"}], 1),
        ([{"table": "other"}, {"table": "t"}], 1),
    ],
)
def test_an_edit_frees_waiting_records_and_gives_none_to_another_table(sqlite, stuck, tables, rejected):
    save_into(sqlite, {"stream": "numbers", "schema": {"n": "long", "added": "long"}}, *tables)
    deploy(stuck).raise_for_status()
    push(stuck, "numbers", [{"n": 2, "added": 2}])
    assert arrived(stuck, 2)["rejected"] == rejected
    assert sqlite.rows("SELECT n FROM t") == [(1,), (2,)]
    assert [bad["record"] for bad in read(stuck, "feed.rejects")] == numbers(1)[:rejected]
    assert sqlite.rows("SELECT n FROM other") == [(1,), (2,)][rejected:]
