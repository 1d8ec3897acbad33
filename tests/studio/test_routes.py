"""What the studio's server allows, and how it treats the folder's files."""

import json

import pytest
from fastapi.testclient import TestClient

from refold.studio.app import create_studio

TOKEN = "a-token-for-tests"
PIPELINE = "from: a.jsonl\nsteps:\n  - add: {twice: .id * 2}\nto: out.jsonl\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "a.jsonl").write_text('{"id": 1}\n')
    (folder / "p.yaml").write_text(PIPELINE)
    return folder


@pytest.fixture
def client(folder):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with TestClient(create_studio(folder, TOKEN), "http://127.0.0.1/studio/api", headers=headers) as client:
        yield client


def view(client, text=PIPELINE, node="main.1", **options):
    return client.post("view", json={"file": "p.yaml", "text": text, "node": node, **options}).json()


def save(client, text, version):
    return client.post("save", json={"file": "p.yaml", "text": text, "version": version})


def test_the_page_and_every_route_need_the_token(client):
    stranger = TestClient(client.app, "http://127.0.0.1")
    refused = [
        "/",
        "/?token=wrong",
        "/studio/reports/1",
        "/studio/api/pipelines",
        f"/studio/api/pipelines?token={TOKEN}",
    ]
    assert [stranger.get(path).status_code for path in refused] == [401] * len(refused)
    assert stranger.post("/studio/api/view", json={}).status_code == 401
    page = stranger.get(f"/?token={TOKEN}")
    assert "default-src 'self'" in page.raise_for_status().headers["content-security-policy"]
    assert "set-cookie" not in page.headers


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://127.0.0.1"}, 200),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.test", "Host": "other.test"}, 400),
    ],
)
def test_origin_and_host_are_checked_even_with_the_token(client, headers, status):
    assert client.get("pipelines", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["../x.yaml", "link/x.yaml", ".git/x.yaml"])
def test_files_outside_the_folder_or_hidden_are_refused(client, folder, path):
    (folder / "link").symlink_to(folder.parent)
    answers = [
        client.get("file", params={"file": path}),
        client.post("create", json={"file": path, "name": "x"}),
        client.post("rename", json={"file": "p.yaml", "to": path}),
        client.post("save", json={"file": path, "text": "", "version": ""}),
        client.get("browse", params={"file": "p.yaml", "path": path.removesuffix("x.yaml")}),
        client.post("upload", params={"file": "p.yaml", "name": path, "offset": 0, "last": True}),
    ]
    assert [answer.status_code for answer in answers] == [403] * len(answers)
    assert [path.name for path in folder.parent.iterdir()] == ["project"]


def test_nothing_replaces_a_file_that_is_there(client, folder):
    (folder / "q.yaml").write_text("from: b.csv\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    answers = [
        client.post("create", json={"file": "p.yaml", "name": "x"}),
        client.post("rename", json={"file": "q.yaml", "to": "p.yaml"}),
        client.post("upload", params={"file": "p.yaml", "name": "a.jsonl", "offset": 0, "last": True}),
        save(client, "from: c.csv\n", "an older version"),
        save(client, "from: c.csv\n", ""),
    ]
    assert [answer.status_code for answer in answers] == [409] * len(answers)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_saving_keeps_line_endings_the_byte_order_mark_and_permissions(client, folder):
    file = folder / "p.yaml"
    file.write_bytes("\ufeff# é\r\nfrom: a.jsonl\r\n".encode())
    file.chmod(0o640)
    opened = client.get("file", params={"file": "p.yaml"}).json()
    version = save(client, opened["text"] + "to: b.csv\n", opened["version"]).json()
    assert file.read_bytes() == "\ufeff# é\r\nfrom: a.jsonl\r\nto: b.csv\r\n".encode()
    assert file.stat().st_mode & 0o777 == 0o640
    assert client.get("version", params={"file": "p.yaml"}).json() == version


def test_an_upload_gets_its_name_only_when_it_is_whole(client, folder):
    def send(part, offset, last):
        query = {"file": "p.yaml", "name": "b.csv", "offset": offset, "last": last}
        return client.post("upload", params=query, content=part).status_code

    assert (send(b"a\n", 0, False), send(b"2\n", 4, True)) == (200, 400)
    assert not (folder / "b.csv").exists()
    assert send(b"1\n", 2, True) == 200
    assert (folder / "b.csv").read_text() == "a\n1\n"


def test_a_preview_reads_only_the_start_of_a_large_source_and_writes_nothing(client, folder):
    (folder / "a.jsonl").write_text('{"id": 1}\n' * 2_000_000 + "not JSON\n")
    preview = view(client)["preview"]
    assert (preview["isSample"], preview["badCount"]) == (True, 0)
    assert 1000 <= preview["counts"][1] < 100_000
    (mistake,) = view(client, PIPELINE.replace(".id", ".late"))["pipeline"]["mistakes"]
    assert "not in the sample" in mistake["message"]
    assert not (folder / "out.jsonl").exists()


def test_a_changed_source_is_sampled_again(client, folder, monkeypatch):
    monkeypatch.setattr("refold.studio.samples._LOCAL_SECONDS", -1)
    assert view(client)["preview"]["counts"] == [1, 1]
    (folder / "a.jsonl").write_text('{"id": 1}\n{"id": 2}\n')
    assert view(client)["preview"]["counts"] == [2, 2]


def test_a_changed_schema_file_is_read_again(client, folder, monkeypatch):
    monkeypatch.setattr("refold.studio.samples._LOCAL_SECONDS", -1)
    for kind in ("long", "double"):
        schema = {"type": "record", "name": "A", "fields": [{"name": "id", "type": kind}]}
        (folder / "a.avsc").write_text(json.dumps(schema))
        found = view(client, PIPELINE.replace("a.jsonl", "{path: a.jsonl, schema: a.avsc}"))
        assert found["node"]["fields"][0]["type"] == kind


def test_a_source_that_is_not_one_local_file_waits_until_it_is_typed(client):
    text = PIPELINE.replace("a.jsonl", "'*.jsonl'")
    typing = view(client, text, is_typing=True)
    assert (typing["pipeline"]["isWaiting"], typing["preview"]["shows"]) == (True, "nothing")
    assert view(client, text)["preview"]["shows"] == "change"
    assert view(client, text, is_typing=True)["preview"]["shows"] == "change"


def test_a_wrong_row_has_its_place_and_leaves_the_others_their_types(client):
    found = view(client, PIPELINE.replace("{twice: .id * 2}", "{a: .id + .di, b: .id > 1}"))
    (mistake,) = found["pipeline"]["mistakes"]
    assert [mistake[key] for key in ("node", "at", "text", "line")] == [
        "main.1",
        ["fields", "a"],
        ".id + .di",
        3,
    ]
    assert mistake["text"][mistake["position"] :].lstrip(".") == "di"
    assert found["node"]["types"] == [[["fields", "b"], "boolean"]]
    assert found["preview"]["shows"] == "input"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "from: [",
        "- a",
        "from: {}\nsteps: 3\nto: [~]",
        "from: missing.csv\nsteps: [~, x, {}, {nope: 1}, {filter: ~}, {join: [1]}, {name: [a], limit: x}]",
        "flows: {main: ~, b: [1], c: {from: {flow: [c]}}}",
        "parameters: {a: ~}\nfrom: ${a}\nto: ${b}",
        "parameters: 3\nflows: 4\nfrom: {path: [{a: b}], format: [x]}",
        "from: {inline: 3}\nto: {stream: [x]}",
        "flows: {main: {from: a.jsonl, steps: [{union: main}]}}",
    ],
)
def test_any_text_gives_a_view_with_its_mistakes(client, text):
    found = view(client, text, None)
    assert found.get("unreadable") or found["pipeline"]["mistakes"]
    for box in found.get("pipeline", {}).get("boxes", ()):
        assert view(client, text, box["id"], statistics=True)["node"]["id"] == box["id"]


def test_a_run_takes_parameters_and_shows_its_rejects(client, folder):
    (folder / "b.jsonl").write_text('{"id": "1"}\n{"id": "x"}\n')
    flow = "from: ${in}.jsonl\nsteps: [update: {.id: long(.)}]\nto: o.jsonl"
    (folder / "p.yaml").write_text("parameters: {in: a}\nrejects: bad.jsonl.gz\n" + flow)
    run = client.post("runs", json={"file": "p.yaml", "parameters": {"in": "b"}}).json()
    while not run["ended"]:
        run = client.get(f"runs/{run['id']}").json()
    assert run["counts"] == {"main.from": 2, "main.1": 1, "main.to": 1}
    assert json.loads((folder / "o.jsonl").read_text()) == {"id": 1}
    (reject,) = client.get(f"runs/{run['id']}/rejects").json()
    assert reject["record"]["members"] == [["id", {"kind": "string", "text": "x"}]]
    assert client.get("runs", params={"file": "p.yaml"}).json() == [run]
