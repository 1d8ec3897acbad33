"""The real server is killed again and again while records are pushed."""

import itertools
import json
import random
import threading
import time
from contextlib import suppress
from uuid import uuid4

import httpx2
import pytest

from support.server import client_of, served
from support.streams import eventually, in_files, push, read, save, status

BATCH = 20
PIPELINE = """
rejects: rejects/bad.jsonl
flows:
  events:
    from: {stream: events, schema: {n: long, at: timestamp, text: string}}
    steps: [add: {value: long(.text)}]
    to: [{stream: copy}, {path: files, format: jsonl, roll_every: 30ms}]
  windows:
    from: {flow: events}
    steps: [time_window: {time: .at, size: 70s, fields: {members: list(.n)}}]
    to: {stream: windows}
"""


def batch(number):
    """One record a second, of which the first is bad."""
    return [
        {"n": n, "at": time.strftime("%FT%TZ", time.gmtime(n)), "text": str(n) if n % BATCH else "bad"}
        for n in range(number * BATCH, (number + 1) * BATCH)
    ]


def push_until_killed(client, acknowledged):
    """As a careful client does, it repeats what got no answer with the same key."""
    with suppress(httpx2.TransportError):
        for number in itertools.count(len(acknowledged)):
            push(client, "events", batch(number), str(number))
            acknowledged.append(number)


def kill_under_load(folder, profile, kills):
    acknowledged, chance = [], random.Random(7)
    for _ in range(kills):
        with served(folder, "--profile", profile) as (process, client):
            pusher = threading.Thread(target=push_until_killed, args=(client, acknowledged))
            pusher.start()
            eventually(lambda: status(client)["read"])
            time.sleep(chance.uniform(0, 0.2))
            process.kill()
            pusher.join()
    return len(acknowledged)


@pytest.mark.parametrize(("profile", "kills"), [("local", 20), ("kafka", 5)])
def test_every_acknowledged_record_comes_out_once(tmp_path, request, profile, kills):
    save(tmp_path, PIPELINE)
    if profile == "kafka":
        kafka = {"servers": request.getfixturevalue("kafka_server"), "group": uuid4().hex, "timeout": "60s"}
        save(tmp_path, json.dumps({"profiles": {"kafka": {"connections": {"kafka": kafka}}}}), "refold.yaml")
    batches = kill_under_load(tmp_path, profile, kills)
    assert batches >= kills // 2

    closing = batches + 100
    sent = [record["n"] for number in [*range(batches + 1), closing] for record in batch(number)]
    good = [n for n in sent if n % BATCH]
    held = sum(n // 70 == good[-1] // 70 for n in good)
    with client_of(tmp_path, profile) as client:
        push(client, "events", batch(batches), str(batches))
        push(client, "events", batch(closing))
        assert [record["n"] for record in read(client, "copy", len(good))] == good
        status(client, lag={"events": 0}, state="running", in_windows=held)
        windows = read(client, "windows", len({n // 70 for n in good[:-held]}))
    assert [n for window in windows for n in window["members"]] == good[:-held]
    assert len({window["window_start"] for window in windows}) == len(windows)
    assert sorted(record["n"] for record in in_files(tmp_path / "files")) == good
    assert sorted(bad["record"]["n"] for bad in in_files(tmp_path / "rejects")) == sent[::BATCH]
