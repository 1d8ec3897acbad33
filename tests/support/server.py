import os
import re
import subprocess
import time
from contextlib import contextmanager

import httpx2
from fastapi.testclient import TestClient

from refold.server.app import create_app
from support.pipelines import REFOLD

TOKEN = "test-token"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def client_of(folder, profile=None):
    """Calls the app in this process. Use it in a `with` block, which starts and stops the app."""
    return TestClient(create_app(folder, TOKEN, profile), base_url="http://127.0.0.1", headers=AUTHORIZED)


@contextmanager
def served(folder, *options):
    """The real command on a free port: its process, and a client."""
    command = [REFOLD, "serve", str(folder), "--port", "0", *options]
    environment = {**os.environ, "REFOLD_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with httpx2.Client(base_url=url, headers=AUTHORIZED, timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


def start_job(client, pipeline, parameters=None, **overrides):
    data = [{"key": key, "value": value} for key, value in (parameters or {}).items()]
    body = {"wrangledDataset": {"id": pipeline}, "runParameters": {"overrides": {"data": data}}}
    return client.post("/v4/jobGroups", json={**body, "overrides": overrides})


def wait_for(client, job_id, statuses=("Complete", "Failed", "Canceled")):
    deadline = time.monotonic() + 120
    while (job := client.get(f"/v4/jobGroups/{job_id}").json())["status"] not in statuses:
        assert time.monotonic() < deadline, job
        time.sleep(0.02)
    return job


def run_job(client, *arguments, **overrides):
    answer = start_job(client, *arguments, **overrides)
    assert answer.status_code == 201, answer.text
    return wait_for(client, answer.json()["id"])
