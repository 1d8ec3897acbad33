import errno
import json
import logging
import socket
import traceback
import uuid

import pytest
import requests
from pydantic import ValidationError

from refold.connectors.hdfs import Hdfs
from refold.plugins.conformance import CONTENT, ConnectorConformance, read, write
from refold.storage.location import Location
from support.daemons import free_port


def at(port, path="/file", **settings):
    return Location(Hdfs(scheme="webhdfs", authority=f"127.0.0.1:{port}", **settings), path)


@pytest.fixture
def folder(hdfs_cluster):
    return at(hdfs_cluster.port, f"/tests/{uuid.uuid4()}")


class TestHdfs(ConnectorConformance):
    @pytest.fixture
    def folder(self, folder):
        return folder


def test_a_connection_names_the_namenodes_and_a_dead_one_is_passed_over(hdfs_cluster, folder):
    namenodes = f"127.0.0.1:{free_port()}, 127.0.0.1:{hdfs_cluster.port}"
    warehouse = Hdfs(scheme="hdfs", authority="warehouse", namenodes=namenodes, retries="0")
    write(Location(warehouse, folder.path) / "file", b"data")
    assert read(folder / "file") == b"data"


@pytest.mark.parametrize("pieces", [1, 40])
def test_a_full_quota_is_an_error(hdfs_cluster, folder, pieces):
    hdfs_cluster.set_space_quota(folder.path, 1 << 20 if pieces == 1 else 9 << 20)
    with (
        pytest.raises(OSError, match="quota") as failure,
        folder.connector.create(folder.path + "/f") as stream,
    ):
        for _ in range(pieces):
            stream.write(CONTENT)
    assert failure.value.errno == errno.EDQUOT


def test_the_user_is_the_one_who_is_refused(hdfs_cluster, folder):
    write(folder / "file", b"")
    with pytest.raises(PermissionError, match="user=guest"):
        write(at(hdfs_cluster.port, folder.path, user="guest") / "other", b"")


def test_a_file_replaced_in_mid_read_is_an_error(folder):
    file, other = write(folder / "file", CONTENT), write(folder / "other", CONTENT[::-1])
    with folder.connector.read(file.path) as stream:
        stream.read(10)
        folder.connector.rename(other.path, file.path, overwrite=True)
        with pytest.raises(OSError, match="changed while it was being read"):
            stream.read()


def test_a_replaced_file_keeps_its_permissions_and_group(hdfs_cluster, folder):
    source, target = write(folder / "source", b"new"), write(folder / "target", b"old")
    hdfs_cluster.request("PUT", target.path, "SETPERMISSION", permission="640")
    hdfs_cluster.request("PUT", target.path, "SETOWNER", group="finance")
    folder.connector.rename(source.path, target.path, overwrite=True)
    status = hdfs_cluster.request("GET", target.path, "GETFILESTATUS").json()["FileStatus"]
    assert (read(target), status["permission"], status["group"]) == (b"new", "640", "finance")


def test_nothing_lies_below_a_file(folder):
    file = write(folder / "file", b"")
    assert folder.connector.stat(file.path + "/below") is None
    with pytest.raises(NotADirectoryError):
        folder.connector.entries(file.path)


def test_an_unreachable_namenode_is_named_with_the_cause():
    port = free_port()
    with pytest.raises(ConnectionError, match=f"127.0.0.1:{port} failed: Connection refused"):
        read(at(port, retries=1))


def test_the_rpc_port_is_not_taken_for_a_missing_file(hdfs_cluster):
    with pytest.raises(OSError, match="RPC port"):
        at(hdfs_cluster.rpc_port).connector.stat("/")


def test_a_token_shows_in_no_error_or_log(hdfs_cluster, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    caplog.set_level(logging.DEBUG)
    for port in (free_port(), hdfs_cluster.port):
        with pytest.raises(OSError) as failure:
            read(at(port, token="${env:TOKEN}", retries=0))
        assert "s3cr3t" not in "".join(traceback.format_exception(failure.value))
    assert "/webhdfs/v1/file" in caplog.text
    assert "s3cr3t" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"authority": "nn:8020"}, "8020 is a NameNode's RPC port.*hdfs://nn:9870/"),
        ({"authority": "warehouse"}, "no connection is named 'warehouse'"),
        ({"authority": ""}, "host:port"),
        ({"authority": "other:9870", "namenodes": "nn:9870"}, "not among the connection's namenodes"),
        ({"authority": "me@nn:9870"}, "holds no user"),
        ({"authority": "nn:9870", "token": "plain"}, "a secret is written as"),
        ({"authority": "nn:9870", "user": "me", "kerberos": "true"}, "choose one"),
        ({"scheme": "swebhdfs", "namenodes": "http://nn:9870"}, "asks for TLS"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        Hdfs.model_validate({"scheme": "hdfs", **settings})


def test_two_spellings_of_a_file_are_one():
    named = Hdfs(scheme="hdfs", authority="warehouse", namenodes=["NN:9870"])
    assert named.canonical("/a/../b") == Hdfs(scheme="webhdfs", authority="nn").canonical("/b")


@pytest.mark.parametrize(
    "standby",
    [
        {"exception": "StandbyException", "message": "Operation category READ is not supported"},
        {"exception": "IOException", "message": "Failed to find datanode, suggest to check cluster health."},
    ],
)
def test_a_standby_is_asked_only_once(hdfs_cluster, folder, serve, standby):
    def refuse(exchange):
        asked.append(exchange.path)
        exchange.send(403, json.dumps({"RemoteException": standby}).encode())

    asked = []
    namenodes = [serve(refuse), f"127.0.0.1:{hdfs_cluster.port}"]
    pair = Hdfs(scheme="hdfs", authority="warehouse", namenodes=namenodes, retries=0)
    assert read(write(Location(pair, folder.path) / "file", b"data")) == b"data"
    assert len(asked) == 1


def relay(exchange, port):
    return requests.request(exchange.command, f"http://127.0.0.1:{port}{exchange.path}")


def test_a_read_resumes_where_the_connection_broke(hdfs_cluster, folder, serve):
    def cut_short(exchange):
        answer = relay(exchange, hdfs_cluster.port)
        exchange.send(answer.status_code, answer.content, cut_at=1_100_000)

    file = write(folder / "file", CONTENT)
    assert read(Location(Hdfs(scheme="webhdfs", authority=serve(cut_short)), file.path)) == CONTENT


def test_a_rename_whose_answer_was_lost_still_counts(hdfs_cluster, folder, serve):
    def lose_answer(exchange):
        answer = relay(exchange, hdfs_cluster.port)
        if not (answer.ok and "op=RENAME" in exchange.path):
            exchange.send(answer.status_code, answer.content)

    source = write(folder / "source", b"data")
    lossy = Hdfs(scheme="webhdfs", authority=serve(lose_answer))
    for name, overwrite in (("free", False), ("replaced", True)):
        lossy.rename(source.path, (folder / name).path, overwrite=overwrite)
        source = folder / name
        assert read(source) == b"data"


@pytest.mark.parametrize("status", [200, 404])
def test_another_web_server_is_not_taken_for_hdfs(serve, status):
    other = Hdfs(scheme="webhdfs", authority=serve(lambda exchange: exchange.send(status, b"<html>")))
    with pytest.raises(OSError, match="does not answer as WebHDFS does"):
        other.stat("/file")


def test_a_silent_namenode_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ConnectionError, match="timed out"):
        read(at(silent.getsockname()[1], timeout=0.1, retries=0))
