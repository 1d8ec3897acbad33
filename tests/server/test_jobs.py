import datetime as dt
import json
import re
import subprocess
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.daemons import program
from support.files import ROOT
from support.history import command, saved
from support.pipelines import json_lines
from support.server import TOKEN, client_of, run_job, served, start_job, wait_for


def test_dataset_parameters_runs_with_its_region_overridden(example):
    folder = example("dataset_parameters")
    with client_of(folder) as client:
        answer = start_job(client, 123, {"region": "central"}, execution="photon", asOf="2018-04-06")
        assert answer.status_code == 201
        assert answer.json().keys() == {"id", "sessionId", "reason"}
        assert answer.json()["reason"] == "JobStarted"
        job = wait_for(client, answer.json()["id"])
        assert client.get(f"/v4/jobGroups/{job['id']}/status").json() == "Complete"
    assert (job["parameters"]["region"], job["asOf"]) == ("central", "2018-04-06")
    assert str(folder / "variable/census-central.csv") in job["inputs"]
    for name in ("census.jsonl", "orders.jsonl", "pos.jsonl"):
        assert json_lines(folder / "out" / name) == json_lines(folder / "expected" / name)


def test_write_settings_replace_the_outputs_and_a_rerun_keeps_them(client, folder):
    setting = {
        "path": "x/ids.csv",
        "action": "create",
        "format": "csv",
        "header": False,
        "asSingleFile": True,
    }
    avro = {
        "path": "x/parts",
        "action": "overwrite",
        "format": "avro",
        "compression": "none",
        "header": False,
    }
    job = run_job(client, "copy", writesettings=[setting, avro], profiler=True)
    assert (folder / "x/ids.csv").read_text().split() == ["1", "2"]
    assert (folder / "x/parts/part-000000.avro").exists()
    statistics = client.get(f"/v4/jobGroups/{job['id']}/profileResults").json()
    assert statistics["outputs"][0]["fields"][0]["max"] == 2
    command("runs", "rerun", job["id"])
    assert (folder / "x/ids_1.csv").exists()
    assert not (folder / "out.jsonl").exists()


def test_among_several_outputs_write_settings_name_their_flow(example):
    folder = example("dataset_parameters")
    with client_of(folder) as client:
        for flow in (None, "nothing"):
            assert start_job(client, 123, writesettings=[{"path": "c.json", "flow": flow}]).status_code == 400
        setting = {"path": "census.pqt.parquet", "format": "pqt", "flow": "census"}
        job = run_job(client, "Datasets with parameters", asOf="2018-04-06", writesettings=[setting])
    written = [Path(output["files"][0]).name for output in job["outputs"]]
    assert written == ["orders.jsonl", "census.pqt.parquet", "pos.jsonl"]


def test_execution_names_a_profile_and_photon_the_local_one(folder):
    (folder / "refold.yaml").write_text("profiles: {small: {threads: 1}, other: {}}")
    with client_of(folder, "small") as client:
        jobs = [run_job(client, 5, execution=name) for name in (None, "photon", "other")]
        assert [job["profile"] for job in jobs] == ["small", "local", "other"]
        assert client.get("/v4/jobGroups?limit=2&offset=1").json() == {"data": jobs[1::-1]}
        assert 'refold_job_records_total{kind="read"}' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("pipeline", "parameters", "overrides", "status", "message"),
    [
        ("cpoy", {}, {}, 404, "copy"),
        ("../private/pipeline.yaml", {}, {}, 404, "there is no pipeline"),
        ("copy.test", {}, {}, 404, "there is no pipeline"),
        ("broken", {}, {}, 400, "broken.yaml:"),
        ("twin", {}, {}, 409, "a.yaml, b.yml"),
        (5, {"sorce": "x"}, {}, 400, "no parameter 'sorce'"),
        (5, {"source": None}, {}, 400, "value"),
        (5, {"source": "a\0"}, {}, 400, "NUL"),
        (5, {}, {"execution": "yarn"}, 400, "unknown profile"),
        (5, {}, {"writeSettings": []}, 400, "overrides.writeSettings"),
        (5, {}, {"asOf": "yesterday"}, 400, "overrides.asOf"),
    ],
)
def test_a_wrong_request_starts_no_job(client, folder, pipeline, parameters, overrides, status, message):
    for path in ("a.yaml", "b.yml", "copy.test.yaml", "../private/pipeline.yaml"):
        saved(folder, "name: twin\nfrom: in.jsonl\nto: out.csv", path)
    (folder / "broken.yaml").write_text("from: [")
    answer = start_job(client, pipeline, parameters, **overrides)
    assert answer.status_code == status
    assert message in answer.json()["detail"]
    assert client.get("/v4/jobGroups").json() == {"data": []}


def test_a_failed_job_says_why(client):
    job = run_job(client, 5, {"source": "missing.jsonl"})
    assert job["status"] == "Failed"
    assert "no file found" in job["error"]
    assert client.post(f"/v4/jobGroups/{job['id']}/cancel").status_code == 409


def test_a_name_that_is_too_long_fails_the_job_and_not_the_server(client):
    job = run_job(client, 5, {"target": "x" * 300 + "/" + "y" * 300})
    assert "too long" in job["error"]


def test_the_runs_of_other_folders_are_not_shown(client, tmp_path):
    (tmp_path / "served-too").mkdir()
    other = saved(tmp_path / "served-too", "from: {inline: [{a: 1}]}\nto: out.csv").run().run_id
    for job_id in (other, 10**30):
        assert client.get(f"/v4/jobGroups/{job_id}").status_code == 404


@pytest.fixture
def gate(folder):
    """The jobs of the pipeline `slow` go on once this file exists."""
    code = f"""
        import os, time

        def wait(record):
            while not os.path.exists({str(folder / "gate")!r}):
                time.sleep(0.01)
            return record
    """
    (folder / "steps.py").write_text(textwrap.dedent(code))
    saved(folder, "from: in.jsonl\nsteps: [{python: 'steps.py:wait'}]\nto: slow.jsonl", "slow.yaml")
    yield folder / "gate"
    (folder / "gate").touch()


def test_jobs_queue_with_a_bound_and_can_be_canceled(client, folder, gate, monkeypatch):
    monkeypatch.setattr("refold.server.jobs.MAX_WAITING", 1)
    *running, waiting = (start_job(client, "slow").json()["id"] for _ in range(3))
    refused = start_job(client, "slow")
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert client.get(f"/v4/jobGroups/{waiting}/status").json() == "Created"
    assert client.post(f"/v4/jobGroups/{waiting}/cancel").json()["status"] == "Canceled"
    for job_id in running:
        wait_for(client, job_id, ["InProgress"])
        client.post(f"/v4/jobGroups/{job_id}/cancel").raise_for_status()
    gate.touch()
    assert [wait_for(client, job_id)["status"] for job_id in running] == ["Canceled", "Canceled"]
    assert not (folder / "slow.jsonl").exists()
    assert run_job(client, "slow")["status"] == "Complete"


def test_a_restart_leaves_no_job_unfinished(folder, gate):
    with served(folder) as (_, client):
        assert client.base_url.host == "127.0.0.1"
        jobs = [start_job(client, "slow").json()["id"] for _ in range(3)]
        wait_for(client, jobs[0], ["InProgress"])
    with client_of(folder) as client:
        assert [job["status"] for job in client.get("/v4/jobGroups").json()["data"]] == ["Failed"] * 3


def test_the_other_keys_of_trifactas_clients(client, folder):
    setting = {"path": "t.csv", "hasQuotes": True, "prefix": None, "suffix": "_increment", "action": None}
    body = {
        "wrangledDataset": {"id": 5},
        "runParameters": None,
        "overrides": {"profiler": None, "writesettings": [setting]},
        "forceCacheUpdate": True,
        "testMode": False,
    }
    assert wait_for(client, client.post("/v4/jobGroups", json=body).json()["id"])["status"] == "Complete"
    assert (folder / "t.csv").read_text().split() == ["id", "1", "2"]
    assert client.post("/v4/jobGroups", json=body | {"testMode": True}).status_code == 400


def test_a_body_that_is_not_sent_as_json_is_told_so(client):
    assert "Content-Type" in client.post("/v4/jobGroups", content='{"wrangledDataset": {"id": 5}}').text


def test_the_request_in_the_manual(example):
    curl = re.search(r"^curl .*?^}'", (ROOT / "docs/server.md").read_text(), re.MULTILINE | re.DOTALL)[0]
    with served(example("dataset_parameters")) as (_, client):
        curl = curl.replace("http://127.0.0.1:8080", str(client.base_url).rstrip("/"))
        shell = {"REFOLD_TOKEN": TOKEN, "PATH": str(Path(program("curl")).parent)}
        answer = json.loads(subprocess.check_output(curl, shell=True, env=shell))
        assert wait_for(client, answer["id"])["status"] == "Complete"


def test_an_idempotency_key_stands_for_one_day(client):
    def start(day):
        body = {"wrangledDataset": {"id": "copy"}, "overrides": {"asOf": day}}
        return client.post("/v4/jobGroups", json=body, headers={"Idempotency-Key": "nightly"})

    assert start("2024-01-01").json()["id"] == start("2024-01-01").json()["id"]
    assert start("2024-01-02").status_code == 409


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [(None, None, 201), ("2024-01-01", "2024-01-01", 201), ("2024-01-01", "2024-01-02", 409)],
)
def test_midnight_changes_nothing_about_a_repeat(client, monkeypatch, first, second, status):
    def start(today, day):
        clock = SimpleNamespace(date=SimpleNamespace(today=lambda: dt.date(2024, 1, today)))
        for module in ("jobs", "job_routes"):
            monkeypatch.setattr(f"refold.server.{module}.dt", clock)
        body = {"wrangledDataset": {"id": "copy"}, "overrides": {"asOf": day}}
        return client.post("/v4/jobGroups", json=body, headers={"Idempotency-Key": "nightly"})

    id, again = start(1, first).json()["id"], start(2, second)
    assert (again.status_code, again.json().get("id", id)) == (status, id)
