import json
import os
import subprocess
import time
from contextlib import closing

import pytest

from refold.streams.log import LOG_FILE, Log
from support.pipelines import REFOLD
from support.server import client_of, served
from support.streams import NUMBERS, deploy, in_files, numbers, push, read, save, status

COPY = NUMBERS + "to: {stream: out}\n"
TIMES = "parameters: {by: {default: 1, type: long}}\nsteps: [update: {.n: . * $by}]\n" + COPY
NEXT_MONTH = time.time() + 30 * 86_400


def ask(client, action, file="pipeline.yaml"):
    return client.post(f"/deployments/{action}", json={"pipeline": file}).raise_for_status().json()


def deploy_with(client, **settings):
    return client.post("/deployments", json={"pipeline": "pipeline.yaml", **settings})


def listed(client):
    return [each["file"] for each in client.get("/deployments").json()["deployments"]]


def oldest_kept(folder):
    with closing(Log(folder / LOG_FILE)) as log:
        log.expire(NEXT_MONTH)
        return log.extent("numbers").first


@pytest.mark.parametrize("edit", [COPY + "steps: [update: {.n: . * 10}]", "from: ["])
def test_a_restart_goes_on_with_the_deployed_version_and_its_counts(tmp_path, edit):
    save(tmp_path, COPY)
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        status(client, written=1, is_edited=False)
    save(tmp_path, edit)
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(2))
        status(client, read=2, written=2, is_edited=True)
        assert read(client, "out") == numbers(1, 2)


def test_a_state_counts_each_record_once_though_it_arrives_meanwhile(tmp_path, monkeypatch):
    def query_and_then_roll(log, sql, *values):
        rows = query(log, sql, *values)
        if "rejected" in sql:
            monkeypatch.setattr(Log, "query", query)
            client.app.state.deployments.set_state("pipeline.yaml", "stopped")
        return rows

    query = Log.query
    save(tmp_path, NUMBERS + "to: {path: out, format: jsonl, roll_every: 1h}")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        status(client, waiting=1)
        monkeypatch.setattr(Log, "query", query_and_then_roll)
        assert [(each["written"], each["waiting"]) for each in (status(client), status(client))] == [
            (0, 1),
            (1, 0),
        ]


def test_settings_last_across_restarts_and_deploys(tmp_path):
    save(tmp_path, TIMES)
    with client_of(tmp_path) as client:
        deploy_with(client, parameters={"by": "3"}, as_of="2024-02-01").raise_for_status()
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        read(client, "out", 1)
        assert deploy(client).json()["as_of"] == "2024-02-01"
        push(client, "numbers", numbers(2))
        read(client, "out", 2)
        deploy_with(client, parameters={}).raise_for_status()
        push(client, "numbers", numbers(4))
        assert read(client, "out", 3) == numbers(3, 6, 4)


def test_a_secret_is_not_kept_and_its_default_is_not_taken_for_it(tmp_path):
    save(tmp_path, "parameters: {token: none}\nsteps: [add: {size: length($token)}]\n" + COPY)
    with client_of(tmp_path) as client:
        assert "hunter2" not in deploy_with(client, parameters={"token": "hunter2"}).raise_for_status().text
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / ".refold").iterdir())
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        assert "--set token=VALUE" in status(client, state="failed")["error"]
        assert deploy(client).status_code == 400
        deploy_with(client, parameters={"token": "hunter2"}).raise_for_status()
        assert read(client, "out", 1) == [{"n": 1, "size": 7}]


def test_a_deploy_cannot_lead_a_path_out_of_the_folder(tmp_path):
    (folder := tmp_path / "served").mkdir()
    save(folder, "parameters: {to: out}\n" + NUMBERS + "to: {path: '${to}', format: jsonl}")
    with client_of(folder) as client:
        assert deploy_with(client, parameters={"to": "../out"}).status_code == 403


def test_stop_resume_and_remove_last_and_are_safe_to_repeat(tmp_path):
    save(tmp_path, NUMBERS + "to: {path: out, format: jsonl, roll_every: 1h}")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        status(client, read=1, waiting=1, written=0)
        assert [ask(client, "stop")["state"] for _ in range(2)] == ["stopped"] * 2
        status(client, waiting=0, written=1)
        push(client, "numbers", numbers(2))
    assert oldest_kept(tmp_path) == 1
    with client_of(tmp_path) as client:
        status(client, state="stopped", lag={"numbers": 1})
        assert [ask(client, "resume")["state"] for _ in range(2)] == ["running"] * 2
        assert [ask(client, "remove")["deployments"] for _ in range(2)] == [[], []]
    assert oldest_kept(tmp_path) == 2
    with client_of(tmp_path) as client:
        assert listed(client) == []
        assert deploy(client).json()["position"] == {"numbers": 2}
    assert in_files(tmp_path / "out") == numbers(1, 2)


@pytest.mark.parametrize("edit", ["", "name: Another\n", "name: Another\nsteps: [filter: .n > 0]\n"])
def test_a_pipeline_keeps_its_position_through_any_rename(tmp_path, edit):
    save(tmp_path, COPY)
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        read(client, "out", 1)
        (tmp_path / "pipeline.yaml").unlink()
        save(tmp_path, edit + COPY, "moved.yaml")
        assert deploy(client, "moved.yaml").json()["position"] == {"numbers": 1}
        assert listed(client) == ["moved.yaml"]


def test_removing_the_file_and_restarting_stops_it(tmp_path):
    save(tmp_path, COPY)
    with client_of(tmp_path) as client:
        status(client, state="running")
    (tmp_path / "pipeline.yaml").unlink()
    with client_of(tmp_path) as client:
        assert listed(client) == []


def test_the_command_line(tmp_path):
    save(tmp_path, TIMES)
    with served(tmp_path) as (_, client):
        token = client.headers["Authorization"].split()[1]

        def refold(*arguments):
            command = [REFOLD, *arguments, "--url", str(client.base_url)]
            return subprocess.check_output(command, text=True, env={**os.environ, "REFOLD_TOKEN": token})

        refold("deploy", "pipeline", "--set", "by=5")
        assert "is stopped" in refold("deployments", "stop", tmp_path / "pipeline.yaml")
        push(client, "numbers", numbers(1))
        assert "1 behind" in refold("deployments")
        assert "is running" in refold("deployments", "resume", "pipeline")
        assert read(client, "out", 1) == numbers(5)
        refold("deployments", "remove", "pipeline")
        assert listed(client) == []


PARTS = {
    "pipeline.yaml": """
        parameters: {label: none, place: none}
        from: {stream: numbers, schema: in.avsc}
        steps: [include: steps/scale.yaml, add: {label: $label, place: $place}]
        to: {stream: out}
        """,
    "in.avsc": '{"type": "record", "name": "N", "fields": [{"name": "n", "type": "long"}]}',
    "steps/scale.yaml": "steps: [update: {.n: . * 2}, python: 'more.py:more']\r\n",
    "steps/more.py": "def more(record): return {'n': record['n'] + 1}",
    "refold.yaml": "profiles: {local: {parameters: {label: old}}}",
}


def save_parts(folder):
    (folder / "steps").mkdir()
    for name, text in PARTS.items():
        save(folder, text, name)


@pytest.mark.parametrize(
    ("file", "old", "new", "edited", "changed"),
    [
        ("steps/scale.yaml", "* 2", "* 10", "steps/scale.yaml", {"n": 11}),
        ("steps/more.py", "+ 1", "+ 5", "steps/more.py", {"n": 7}),
        ("in.avsc", '"long"', '"double"', "in.avsc", {}),
        ("refold.yaml", "old", "new", "the parameter label", {"label": "new"}),
        ("refold.yaml", "old", "old, place: here", "the parameter place", {"place": "here"}),
    ],
)
def test_what_a_version_reads_changes_only_with_a_deploy(tmp_path, file, old, new, edited, changed):
    save_parts(tmp_path)
    with client_of(tmp_path) as client:
        assert status(client, state="running")["edited"] == []
    save(tmp_path, PARTS[file].replace(old, new), file)
    with client_of(tmp_path) as client:
        assert status(client, state="running", is_edited=True)["edited"] == [edited]
        assert client.post("/streams/numbers/records", json={"records": numbers(0.5)}).status_code == 400
        push(client, "numbers", numbers(1))
        read(client, "out", 1)
        assert deploy(client).json()["edited"] == []
        push(client, "numbers", numbers(1))
        deployed = {"n": 3, "label": "old", "place": "none"}
        assert read(client, "out", 2) == [deployed, deployed | changed]


def test_a_version_runs_without_its_files_in_a_folder_that_has_moved(tmp_path):
    (folder := tmp_path / "old").mkdir()
    save_parts(folder)
    with client_of(folder) as client:
        status(client, state="running")
    for name in PARTS.keys() - {"pipeline.yaml"}:
        (folder / name).unlink()
    with client_of(folder.rename(tmp_path / "new")) as client:
        push(client, "numbers", numbers(1))
        assert read(client, "out", 1) == [{"n": 3, "label": "old", "place": "none"}]
        assert len(status(client)["edited"]) == 4


def test_a_version_from_before_pins_is_pinned_as_it_next_runs(tmp_path):
    save_parts(tmp_path)
    with client_of(tmp_path) as client:
        deploy_with(client, parameters={"place": "given"}).raise_for_status()
    with closing(Log(tmp_path / LOG_FILE)) as log, log.writing() as db:
        db.execute("UPDATE versions SET version = json_remove(version, '$.pins')")
    for count, factor in enumerate(("* 10", "* 100"), 1):
        save(tmp_path, PARTS["steps/scale.yaml"].replace("* 2", factor), "steps/scale.yaml")
        with client_of(tmp_path) as client:
            push(client, "numbers", numbers(1))
            assert read(client, "out", count)[-1] == {"n": 11, "label": "old", "place": "given"}


def test_a_profiles_secret_is_read_anew_and_not_kept(tmp_path):
    save(tmp_path, "parameters: {token: none}\nsteps: [add: {size: length($token)}]\n" + COPY)
    for count, token in enumerate(("hunter2", "hunter22"), 1):
        unused = {"other": {"password": token}}
        profile = {"parameters": {"token": token, "note": token}, "connections": unused}
        save(tmp_path, json.dumps({"profiles": {"local": profile}}), "refold.yaml")
        with client_of(tmp_path) as client:
            push(client, "numbers", numbers(1))
            assert read(client, "out", count)[-1]["size"] == len(token)
            assert status(client)["edited"] == []
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / ".refold").iterdir())


def test_a_version_follows_the_server_to_another_profile(tmp_path):
    save(tmp_path, TIMES)
    save(tmp_path, "profiles: {local: {parameters: {by: 2}}, big: {parameters: {by: 9}}}", "refold.yaml")
    for count, profile in enumerate(("local", "big"), 1):
        with client_of(tmp_path, profile) as client:
            push(client, "numbers", numbers(1))
            found = read(client, "out", count)
    assert found == numbers(2, 9)


def test_an_error_does_not_show_a_secret_parameter(tmp_path):
    to = "to: {path: 'out/${token}', format: jsonl, roll_every: 1ms}"
    save(tmp_path, "parameters: {token: hunter2}\n" + NUMBERS + to)
    with client_of(tmp_path) as client:
        status(client, state="running")
        (tmp_path / "out").touch()
        push(client, "numbers", numbers(1))
        assert "out/***" in status(client, state="retrying")["error"]
