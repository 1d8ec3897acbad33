"""Changes to refold.yaml touch only what was changed, and let no secret in or out."""

import pytest
from fastapi.testclient import TestClient

from refold.studio.app import create_studio
from refold.studio.connections import kinds_of

TEXT = """\
# Shared by the team.
history: {keep_runs: 10}
profiles:
  prod:
    connections:
      # The lake.
      lake: {endpoint: 'http://127.0.0.1:9', region: eu}  # not Amazon's
      shop:
        host: 127.0.0.1  # the primary
        password: ${env:shop_password}
    threads: 4  # of eight
"""
LAKE = {"profile": "prod", "kind": "s3", "old_name": "lake", "name": "lake"}
SHOP = {"profile": "prod", "kind": "postgresql", "old_name": "shop", "name": "shop"}
SHOP_SETTINGS = {"host": "127.0.0.1", "password": "${env:shop_password}"}


@pytest.fixture
def client(tmp_path):
    (tmp_path / "refold.yaml").write_text(TEXT)
    app, headers = create_studio(tmp_path, "t" * 32), {"Authorization": f"Bearer {'t' * 32}"}
    with TestClient(app, "http://127.0.0.1/studio/api", headers=headers) as client:
        yield client


def listed(client):
    return client.get("profile_settings", params={"file": "p.yaml"})


def change(client, edit):
    request = {"file": "p.yaml", "version": listed(client).json()["version"], **edit}
    return client.post("profile_settings/change", json=request)


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (LAKE | {"settings": {"endpoint": "http://127.0.0.1:9", "region": "us"}}, "region: eu", "region: us"),
        (SHOP | {"name": "store", "settings": SHOP_SETTINGS}, "shop:", "store:"),
        (SHOP | {"settings": SHOP_SETTINGS | {"port": "1"}}, "password}\n", "password}\n        port: 1\n"),
        ({"old_name": "prod", "name": "prod", "settings": {"threads": "2"}}, "threads: 4", "threads: 2"),
        ({"old_name": "prod", "name": "live", "settings": {"threads": "4"}}, "prod:", "live:"),
        ({"name": "test", "settings": {}}, "eight\n", "eight\n  test: {}\n"),
        (LAKE, TEXT[TEXT.index("      # The lake") : TEXT.index("      shop")], ""),
    ],
)
def test_only_what_was_changed_is_written(client, tmp_path, edit, old, new):
    assert change(client, edit).json()["mistakes"] == []
    assert (tmp_path / "refold.yaml").read_text() == TEXT.replace(old, new)


@pytest.mark.parametrize(
    ("edit", "at", "message"),
    [
        (SHOP | {"settings": {"password": "hunter2"}}, ["password"], "a secret is written as"),
        (SHOP | {"settings": {"password": "${env:hunter2}"}}, ["password"], "the name of an environment"),
        (SHOP | {"kind": "iceberg", "settings": {"s3.secret-access-key": "hunter2"}}, [], "holds a secret"),
        (SHOP | {"settings": {"port": "x"}}, ["port"], "a whole number"),
        (SHOP | {"name": "lake", "settings": {}}, [], "is taken"),
        ({"name": "big", "settings": {"threads": "0"}}, ["threads"], "greater than or equal to 1"),
    ],
)
def test_a_wrong_change_is_refused_at_its_setting(client, tmp_path, edit, at, message):
    answer = change(client, edit)
    (mistake,) = answer.json()["mistakes"]
    assert (mistake["at"], message in mistake["message"], "hunter2" in answer.text) == (at, True, False)
    assert (tmp_path / "refold.yaml").read_text() == TEXT


@pytest.mark.parametrize(
    ("kind", "name", "settings"),
    [("fsspec", "gs", {"options": {"project": "shop"}}), ("hdfs", "hdfs", {"user": "etl"}), ("s3", "s3", {})],
)
def test_a_connection_can_serve_a_whole_scheme(client, kind, name, settings):
    edit = {"profile": "local", "kind": kind, "name": name, "settings": settings}
    assert change(client, edit).json()["mistakes"] == []
    (connection,) = listed(client).json()["profiles"][0]["connections"]
    assert (connection["name"], connection["kind"]) == (name, kind)


def test_a_connection_that_profiles_share_is_changed_for_both_and_says_so(client, tmp_path):
    text = TEXT.replace("lake: {", "lake: &lake {") + "  test:\n    connections: {lake: *lake}\n"
    (tmp_path / "refold.yaml").write_text(text)
    assert listed(client).json()["profiles"][2]["connections"][0]["inherited"] == ["endpoint", "region"]
    answer = change(client, LAKE | {"settings": {"endpoint": "http://127.0.0.1:9", "region": "us"}})
    assert "also changes line 13" in answer.json()["said"]
    assert (tmp_path / "refold.yaml").read_text() == text.replace("eu}", "us}")


def test_a_file_that_changed_since_it_was_listed_stays(client, tmp_path):
    assert change(client, LAKE | {"version": "older"}).status_code == 409
    assert (tmp_path / "refold.yaml").read_text() == TEXT


def test_a_secret_that_was_written_out_does_not_reach_the_page(client, tmp_path):
    (tmp_path / "refold.yaml").write_text(TEXT.replace("${env:shop_password}", "hunter2"))
    assert "hunter2" not in listed(client).raise_for_status().text


@pytest.mark.parametrize(
    ("name", "keys", "kinds"),
    [
        ("s3", "", ["s3"]),
        ("http", "retries", ["https"]),
        ("lake", "endpoint timeout", ["s3"]),
        ("nn", "namenodes user", ["hdfs"]),
        ("shop", "host user", ["postgresql"]),
        ("tables", "uri s3.region", ["iceberg"]),
        ("api.test", "token headers", ["https"]),
        ("kafka", "servers", ["kafka"]),
    ],
)
def test_a_connection_s_kind_follows_from_its_settings(name, keys, kinds):
    assert kinds_of(name, dict.fromkeys(keys.split(), "")) == kinds
