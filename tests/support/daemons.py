"""Starts and stops real server programs on loopback."""

import hashlib
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "refold-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """The path of a program that `.ci/install-servers` installs; skips the test without it."""
    folders = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(CACHE / "servers" / "bin")])
    return shutil.which(name, path=folders) or pytest.skip(f"needs {name}: run .ci/install-servers")


def maven_classpath(pom):
    cached = CACHE / f"{pom.parent.name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}.classpath"
    if not cached.exists() or not all(map(os.path.exists, cached.read_text().split(os.pathsep))):
        CACHE.mkdir(parents=True, exist_ok=True)
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={cached}"]
        subprocess.run([program("mvn"), "-q", "-B", "-f", pom, *goal], check=True)
    return cached.read_text()


@contextmanager
def serving(command, log, is_ready, env=None):
    """Runs a server for the length of the block, which starts once `is_ready()` is true."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env, cwd=log.parent)
    try:
        deadline = time.monotonic() + 180
        while not _holds(is_ready):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{log.stem} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        yield process
    finally:
        process.kill()
        process.wait()


def _holds(condition):
    try:
        return condition()
    except OSError:
        return False


def listens(port):
    socket.create_connection(("127.0.0.1", port), timeout=1).close()
    return True
