from contextlib import nullcontext

import pytest

import refold
from refold.runs.history.recording import RunRequest
from refold.server.confinement import ForbiddenPathError, confine
from support.history import saved
from support.pipelines import json_lines
from support.server import run_job, start_job

OUTSIDE = [
    "../private/secret.jsonl",
    "PRIVATE/secret.jsonl",
    "../served-too/a.jsonl",
    "link/secret.jsonl",
    "linked.jsonl",
    "file://PRIVATE/secret.jsonl",
    "file://SERVED/%2e%2e/private/secret.jsonl",
    "local://PRIVATE/secret.jsonl",
    "simplecache://PRIVATE/secret.jsonl",
    "file://SERVED/%00.jsonl",
    "~/secret.jsonl",
    "-",
]


@pytest.fixture(autouse=True)
def _links(folder, monkeypatch):
    private = folder.parent / "private"
    (folder / "link").symlink_to(private)
    (folder / "linked.jsonl").symlink_to(private / "secret.jsonl")
    (folder / "alias.jsonl").symlink_to("copy.yaml")
    monkeypatch.setenv("HOME", str(private))
    monkeypatch.chdir(folder)


def assert_refused(client, *arguments, **overrides):
    answer = start_job(client, *arguments, **overrides)
    assert answer.status_code == 403, answer.text


@pytest.mark.parametrize("path", OUTSIDE)
def test_no_path_from_a_request_leaves_the_folder(client, folder, path):
    path = path.replace("PRIVATE", str(folder.parent / "private")).replace("SERVED", str(folder))
    saved(folder, "parameters: {s: a}\nfrom: {path: in.jsonl, schema: '${s}'}\nto: o.csv", "typed.yaml")
    for name in ("source", "target", "bad"):
        assert_refused(client, "copy", {name: path})
    assert_refused(client, "typed", {"s": path})
    saved(folder, "parameters: {s: a}\nfrom: in.jsonl\nto: {path: o.csv, schema: '${s}'}", "agreed.yaml")
    assert_refused(client, "agreed", {"s": path})
    assert_refused(client, "copy", writesettings=[{"path": path, "format": "json"}])


@pytest.mark.parametrize("glob", ["*/secret.jsonl", "**/s*.jsonl", "l*.jsonl", ".", "../*/s*", "l*/nothing"])
def test_nor_does_a_glob(client, glob):
    assert_refused(client, "copy", {"source": glob})


@pytest.mark.parametrize(
    "path",
    ["copy.yaml", "new.YML", "refold.yaml", "steps.py", "alias.jsonl", ".git/config", "Makefile", "a.pth"],
)
def test_a_request_cannot_write_pipelines_settings_or_code(client, folder, path):
    (folder / "Makefile").touch()
    assert_refused(client, "copy", {"target": path})
    assert_refused(client, "copy", {"bad": path})
    setting = {"path": path, "format": "csv", "action": "overwrite", "asSingleFile": True}
    assert_refused(client, "copy", writesettings=[setting])


@pytest.mark.parametrize("path", [".", "in.jsonl"])
def test_the_numbered_name_of_a_created_output_stays_inside(client, folder, path):
    (folder / "in_1.jsonl").symlink_to("../private/new.jsonl")
    assert_refused(client, "copy", writesettings=[{"path": path, "format": "json", "action": "create"}])


def test_a_parameter_cannot_choose_the_code_of_a_step(client, folder):
    saved(
        folder, "parameters: {f: a}\nfrom: in.jsonl\nsteps: [{python: '${f}.py:f'}]\nto: o.csv", "code.yaml"
    )
    answer = start_job(client, "code", {"f": "../private/steps"})
    assert answer.status_code == 400
    assert "bound as data" in answer.text


def test_the_author_may_lead_anywhere_and_a_request_anywhere_inside(client, folder):
    saved(folder, "parameters: {to: a}\nfrom: ../private/secret.jsonl\nto: ${to}.jsonl", "outside.yaml")
    assert run_job(client, "outside", {"to": folder.as_posix() + "/x/../y/got"})["status"] == "Complete"
    assert json_lines(folder / "y/got.jsonl") == [{"id": 99}]


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("hdfs://warehouse/data", True),
        ("s3://any-bucket/data", True),
        ("https://127.0.0.1:1/data.jsonl", True),
        ("http://127.0.0.1:1/data.jsonl", False),
        ("https://127.0.0.1:2/data.jsonl", False),
        ("webhdfs://127.0.0.1:2/data", False),
        ("local://127.0.0.1:1/data", False),
    ],
)
def test_a_url_must_be_on_a_connection(folder, url, is_allowed):
    """Nothing is run, so nothing connects."""
    profiles = """
        profiles:
          local:
            connections:
              warehouse: {namenodes: "127.0.0.1:1"}
              s3: {endpoint: "http://127.0.0.1:1", region: test, access_key: a, secret_key: "${env:KEY}"}
              https: {token: "${env:TOKEN}"}
              127.0.0.1:1: {}
    """
    (folder / "refold.yaml").write_text(profiles)
    arguments = refold.load(folder / "copy.yaml"), RunRequest(parameters={"source": url}), folder
    with nullcontext() if is_allowed else pytest.raises(ForbiddenPathError):
        confine(*arguments)


@pytest.mark.parametrize("key", ["schema", "key_schema"])
@pytest.mark.parametrize(("name", "is_allowed"), [("../private/a.avsc", False), ("registry://orders", True)])
def test_a_request_may_name_a_subject_but_no_schema_outside(folder, key, name, is_allowed):
    source = "from: {stream: in, schema: {n: long}}"
    saved(
        folder, f"parameters: {{s: a}}\n{source}\nto: {{stream: out, key: .n, {key}: '${{s}}'}}", "keys.yaml"
    )
    with nullcontext() if is_allowed else pytest.raises(ForbiddenPathError):
        confine(refold.load(folder / "keys.yaml"), RunRequest(parameters={"s": name}), folder)
