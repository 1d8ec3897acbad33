import json
import textwrap
import time
from decimal import Decimal

from refold.errors import RunError
from support.pipelines import json_lines

NUMBERS = "from: {stream: numbers, schema: {n: long}}\n"


def save(folder, text, name="pipeline.yaml"):
    (folder / name).write_text(textwrap.dedent(text))


def eventually(look, seconds=90):
    """What `look` gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found


def fail_once(monkeypatch, owner, name):
    """The method's first call is cut short, as by a crash. The list that it gives is empty from then on."""
    original, failures = getattr(owner, name), [RunError("cut short")]

    def failing(*arguments):
        if failures:
            raise failures.pop()
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)
    return failures


def push(client, stream, records, key=None):
    headers = {"Idempotency-Key": key} if key else {}
    answer = client.post(f"/streams/{stream}/records", json={"records": records}, headers=headers)
    assert answer.status_code == 200, answer.text
    return answer.json()


def numbers(*values):
    return [{"n": value} for value in values]


def read(client, stream, at_least=0):
    """All of a stream, parsed exactly, once it has that many records."""
    records, offset, deadline = [], 0, time.monotonic() + 90
    while True:
        answer = client.get(f"/streams/{stream}/records", params={"offset": offset, "limit": 100_000})
        assert answer.status_code == 200, answer.text
        page = json.loads(answer.text, parse_float=Decimal)
        records, offset = records + page["records"], page["next"]
        if not page["records"]:
            if len(records) >= at_least:
                return records
            assert time.monotonic() < deadline, (records[-5:], client.get("/deployments").text)
            time.sleep(0.02)


def status(client, file="pipeline.yaml", **wanted):
    """A deployment, once it has the `wanted` values."""
    deadline = time.monotonic() + 90
    while True:
        (found,) = (each for each in client.get("/deployments").json()["deployments"] if each["file"] == file)
        if all(found[key] == value for key, value in wanted.items()):
            return found
        assert time.monotonic() < deadline, found
        time.sleep(0.02)


def deploy(client, file="pipeline.yaml"):
    return client.post("/deployments", json={"pipeline": file})


def in_files(folder, pattern="*.jsonl"):
    return [record for path in sorted(folder.glob(pattern)) for record in json_lines(path)]
