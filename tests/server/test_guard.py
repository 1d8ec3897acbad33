import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import WebSocket
from starlette.websockets import WebSocketDisconnect

from refold.server.listening import server_token
from support.server import TOKEN


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é".encode()])
def test_every_route_but_health_needs_the_token(client, header):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"/v4/jobGroups", "/metrics"} <= paths.keys()
    for path, methods in {**paths, "/openapi.json": ["get"], "/health/": ["get"]}.items():
        for method in methods:
            answer = client.request(method, re.sub(r"\{\w+\}", "1", path), headers={"Authorization": header})
            assert answer.status_code == (200 if path == "/health" else 401), path


def test_websockets_need_it_too_and_another_proof_can_be_added(client):
    @client.app.websocket("/feed")
    async def feed(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")

    access = client.app.state.access
    access.proofs.append(lambda connection: access.is_token(connection.cookies.get("session", "")))
    del client.headers["Authorization"]
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("ws://127.0.0.1/feed"):
        pass
    with client.websocket_connect("ws://127.0.0.1/feed", headers={"Cookie": f"session={TOKEN}"}) as socket:
        assert socket.receive_text() == "hello"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("[::1]:80", 200),
        ("example.com", 400),
        ("localhost.example.com", 400),
        ("[", 400),
    ],
)
def test_only_its_own_host_names_are_served(client, host, status):
    assert client.get("/metrics", headers={"Host": host}).status_code == status


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(client, monkeypatch):
    monkeypatch.setattr("refold.server.guard.MAX_BODY_BYTES", 100)
    for content in (b" " * 101, iter([b" " * 60] * 2)):
        assert client.post("/v4/jobGroups", content=content).status_code == 413


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[" * 100_000, b"\xff", b'{"wrangledDataset": {"id": "\\ud800"}}'], ids=len
)
def test_a_body_that_is_no_request_gets_400(client, body):
    answer = client.post("/v4/jobGroups", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 400


def test_overload_gets_429_while_health_still_answers(client, monkeypatch):
    monkeypatch.setattr("refold.server.guard.MAX_REQUESTS", 1)
    entered, released = threading.Event(), threading.Event()
    client.app.get("/slow")(lambda: entered.set() or released.wait(60))
    with ThreadPoolExecutor() as threads:
        threads.submit(client.get, "/slow")
        entered.wait(60)
        statuses = [client.get(path).status_code for path in ("/metrics", "/health")]
        released.set()
    assert statuses == [429, 200]
    assert client.get("/metrics").status_code == 200


def test_without_a_token_in_the_environment_a_new_one_is_made(monkeypatch):
    monkeypatch.setenv("REFOLD_TOKEN", "")
    (first, is_new), (second, _) = server_token(), server_token()
    assert is_new
    assert len(first) > 40
    assert first != second
