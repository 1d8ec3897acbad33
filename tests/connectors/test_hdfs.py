import errno
import json
import logging
import socket
import time
import traceback
import uuid

import pytest
import requests
from pydantic import ValidationError

from refold.connectors.files.hdfs import Hdfs
from refold.plugins.conformance import (
    CONTENT,
    ConnectorConformance,
    WritingServiceConformance,
    names,
    read,
    write,
)
from refold.plugins.gateway import HANG_UP, Gateway, Reply
from refold.storage.location import Location
from support.daemons import free_port
from support.hadoop import HdfsCluster


def at(port, path="/file", **settings):
    return Location(Hdfs(scheme="webhdfs", authority=f"127.0.0.1:{port}", **settings), path)


@pytest.fixture
def folder(hdfs_cluster):
    return at(hdfs_cluster.port, f"/tests/{uuid.uuid4()}")


def through(address, file):
    return Location(Hdfs(scheme="webhdfs", authority=address), file.path)


def exception(kind, message, status=403):
    return Reply(status, json.dumps({"RemoteException": {"exception": kind, "message": message}}).encode())


class TestHdfs(ConnectorConformance, WritingServiceConformance):
    through = staticmethod(through)

    @pytest.fixture
    def folder(self, folder):
        return folder

    @pytest.fixture
    def upstream(self, hdfs_cluster):
        return f"127.0.0.1:{hdfs_cluster.port}"

    def refusal(self, cause):
        return Reply(403, f"<html><tr><th>MESSAGE:</th><td>{cause}</td></tr></html>".encode())

    def test_a_failover_of_two_minutes_is_outlasted(self, gateway, file, pauses):
        standby = exception("StandbyException", "Operation category WRITE is not supported in state standby")
        gateway.fault = lambda *_: standby if sum(pauses) < 120 else None
        pair = Hdfs(scheme="hdfs", authority="ha", namenodes=[gateway.address, f"127.0.0.1:{free_port()}"])
        assert read(write(Location(pair, file.path + "2"), b"data")) == b"data"

    def test_a_namenode_that_has_answered_may_restart(self, gateway, remote, pauses):
        assert remote.stat()
        gateway.fault = lambda *_: HANG_UP if sum(pauses) < 120 else None
        assert read(remote) == CONTENT

    def test_a_datanode_out_of_reach_is_named_soon(self, gateway, remote, pauses):
        away = f"127.0.0.1:{free_port()}"
        redirect = Reply(307, headers={"Location": f"http://{away}/"})
        gateway.fault = lambda _, target: redirect if "op=OPEN" in target else None
        with pytest.raises(ConnectionError, match=away):
            read(remote)
        assert sum(pauses) < 20

    def test_an_expired_token_is_named_and_not_tried_again(self, gateway, remote, pauses):
        told = "InvalidToken: token (token for me: HDFS_DELEGATION_TOKEN owner=me) is expired (since noon)"
        gateway.fault = lambda *_: exception("SecurityException", told)
        with pytest.raises(PermissionError, match=r"token is expired \(since noon\)"):
            read(remote)
        assert not pauses

    @pytest.mark.parametrize("operation", ["MKDIRS", "RENAME", "DELETE"])
    def test_false_is_not_success(self, gateway, remote, operation):
        refusal = Reply(200, b'{"boolean": false}')
        gateway.fault = lambda _, target: refusal if f"op={operation}" in target else None
        moved = remote.parent / "new" / "file"
        with pytest.raises(OSError, match="the server did not"):
            remote.connector.rename(remote.path, moved.path, overwrite=True)
            remote.connector.delete(moved.path)


class TestHttpFs(ConnectorConformance):
    @pytest.fixture
    def folder(self, folder, httpfs_gateway):
        return through(httpfs_gateway, folder)

    @pytest.fixture
    def gateway(self, httpfs_gateway):
        with Gateway(httpfs_gateway).running() as gateway:
            yield gateway

    @pytest.mark.parametrize("lasting", [False, True])
    @pytest.mark.parametrize("step", range(5))
    def test_an_overwrite_that_fails_at_any_step_loses_nothing(self, gateway, folder, step, lasting):
        """A lasting failure stands for a kill, after which the next run renames again."""

        def fault(method, target):
            if "op=RENAME" in target or method == "DELETE":
                steps.append(target)
                if len(steps) == step + 1 or (lasting and len(steps) > step):
                    return exception("IOException", "out of order", 500)
            return None

        source, target, steps = write(folder / "source", b"new"), write(folder / "target", b"old"), []
        gateway.fault = fault
        with pytest.raises(OSError, match="out of order"):
            through(gateway.address, folder).connector.rename(source.path, target.path, overwrite=True)
        assert sorted(read(folder / name) for name in names(folder)) == [b"new", b"old"]
        assert lasting or target.stat()
        if source.stat():
            folder.connector.rename(source.path, target.path, overwrite=True)
        assert read(target) == b"new"

    def test_an_upload_that_a_proxy_drops_is_an_error(self, gateway, folder):
        gateway.fault = lambda _, target: (
            Reply(201) if "overwrite=True" in target and "data=" in target else None
        )
        with pytest.raises(OSError, match="kept 0 of 4 bytes"):
            write(through(gateway.address, folder / "file"), b"data")


def test_a_write_waits_for_the_end_of_safe_mode(hdfs_cluster, folder, monkeypatch):
    hdfs_cluster.set_safe_mode("enter")
    try:
        with pytest.raises(ConnectionError, match="safe mode"):
            write(at(hdfs_cluster.port, folder.path, retries=0) / "file", b"data")
    except BaseException:
        hdfs_cluster.set_safe_mode("leave")
        raise
    monkeypatch.setattr(time, "sleep", lambda seconds: hdfs_cluster.set_safe_mode("leave"))
    assert read(write(folder / "file", b"data")) == b"data"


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
        {
            "exception": "SecurityException",
            "message": "Failed to obtain user: InvalidToken: StandbyException",
        },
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


def test_a_namenode_that_has_no_datanode_yet_is_waited_for(tmp_path, monkeypatch):
    cluster, pauses = HdfsCluster(tmp_path), []
    with cluster.name_node(), monkeypatch.context() as patch:
        patch.setattr(time, "sleep", pauses.append)
        with pytest.raises(OSError, match="datanode"):
            write(at(cluster.port, retries=2), b"data")
    assert len(pauses) == 2


def test_another_bare_io_exception_is_not_waited_for(serve, monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    failed = exception("IOException", "The disk is broken")
    connector = Hdfs(scheme="webhdfs", authority=serve(lambda it: it.send(403, failed.body)))
    with pytest.raises(OSError, match="The disk is broken"):
        connector.stat("/file")
    assert not pauses


def test_a_path_that_names_an_exception_is_not_taken_for_one(serve):
    missing = exception("FileNotFoundException", "File does not exist: /logs/StandbyException")
    connector = Hdfs(scheme="webhdfs", authority=serve(lambda it: it.send(404, missing.body)), retries=0)
    assert connector.stat("/logs/StandbyException") is None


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
