"""A real schema registry on loopback: Apicurio, through its copy of Confluent's API."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import httpx2
import pytest

from support.daemons import CACHE, free_port, program, serving

VERSION = "2.3.1.Final"
USER, PASSWORD = "ann", "s3cr3t"


def _runner():
    folder = CACHE / f"apicurio-{VERSION}"
    if not folder.exists():
        fetched = CACHE / "apicurio-download"
        fetched.mkdir(parents=True, exist_ok=True)
        artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        goal = ["dependency:copy", artifact, f"-DoutputDirectory={fetched}"]
        subprocess.run([program("mvn"), "-q", "-B", *goal], check=True, cwd=fetched)
        (archive,) = fetched.glob("*.tar.gz")
        subprocess.run(["tar", "xzf", archive], check=True, cwd=fetched)
        archive.unlink()
        fetched.rename(folder)
    return folder / f"apicurio-registry-app-{VERSION}-runner.jar"


class _Issuer(BaseHTTPRequestHandler):
    """Apicurio has no users of its own: it trades a basic sign-in for a token of an OpenID issuer."""

    def do_GET(self):
        base = f"http://127.0.0.1:{self.server.server_port}"
        ends = {"token_endpoint": "token", "introspection_endpoint": "introspect", "jwks_uri": "keys"}
        self.reply(200, {"issuer": base, "keys": [], **{key: f"{base}/{end}" for key, end in ends.items()}})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.path == "/introspect":
            self.reply(200, {"active": form["token"] == ["granted"], "username": USER})
        elif (form.get("client_id"), form.get("client_secret")) == ([USER], [PASSWORD]):
            self.reply(200, {"access_token": "granted", "expires_in": 3600})
        else:
            self.reply(401, {"error": "unauthorized_client"})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def _apicurio(folder, *properties):
    port = free_port()
    java = [program("java"), "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    java += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}", *properties]
    java += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", _runner()]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def answers():
        try:
            return httpx2.get(f"{url}/subjects", trust_env=False).status_code in (200, 401)
        except httpx2.TransportError:
            return False

    with serving(java, folder / "apicurio.log", answers):
        yield url


@pytest.fixture(scope="session")
def registry_url(tmp_path_factory):
    with _apicurio(tmp_path_factory.mktemp("apicurio")) as url:
        yield url


@pytest.fixture
def guarded_registry_url(tmp_path_factory):
    """One that lets in only `USER`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Issuer) as issuer:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{issuer.server_port}"
        properties = {
            "registry.auth.enabled": "true",
            "registry.auth.basic-auth-client-credentials.enabled": "true",
            "registry.auth.token.endpoint": f"{base}/token",
            "registry.keycloak.url": base,
            "registry.tenant.manager.auth.enabled": "false",
            "registry.tenant.manager.auth.url": base,
            "quarkus.oidc.auth-server-url": base,
        }
        try:
            flags = (f"-D{name}={value}" for name, value in properties.items())
            with _apicurio(tmp_path_factory.mktemp("apicurio"), *flags) as url:
                yield url
        finally:
            issuer.shutdown()
