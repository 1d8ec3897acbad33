"""Measures `refold serve` on the sensors example: start-up, throughput, and the time from push to output.

It starts its own server on 127.0.0.1 in a temporary folder, sends a bounded number of records, and stops it.
The exit status is 1 if a target is missed.
"""

import argparse
import http.client
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

PIPELINE = Path(__file__).parent.parent / "examples/sensors/pipeline.yaml"
TOKEN = secrets.token_hex()
MOST_SECONDS = 600
BATCH_RECORDS = 5000
PUSHERS = 32


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def open(self, path, body=None):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self.connection.request("POST" if body else "GET", path, body, headers)
        answer = self.connection.getresponse()
        if answer.status >= 300:
            sys.exit(f"{path}: {answer.status} {answer.read().decode()}")
        return answer

    def push(self, body):
        self.open("/streams/sensors/records", body).read()

    def wait_until_idle(self):
        while True:
            (status,) = json.load(self.open("/deployments"))["deployments"]
            if status["state"] == "running" and not status["lag"]["sensors"]:
                return json.load(self.open("/streams/warm_sensors/records?offset=end"))["next"]
            time.sleep(0.01)

    def cpu_seconds(self):
        lines = self.open("/metrics").read().decode().splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith("process_cpu_seconds_total"))


@contextmanager
def server(folder, most_seconds=MOST_SECONDS):
    """Gives the port."""
    command = [sys.executable, "-m", "refold", "serve", folder, "--host", "127.0.0.1", "--port", "0"]
    environment = {**os.environ, "REFOLD_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(most_seconds, process.kill)
        watchdog.start()
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            watchdog.cancel()
            process.kill()


def body_of(temperatures):
    records = [{"sensor_id": f" sensor-{i % 500} ", "temperature": t} for i, t in enumerate(temperatures)]
    return json.dumps({"records": records}).encode()


def throughput(client, records):
    """Records a second, from the first push until the last is in the output. Three in four pass."""
    body, batches = body_of([1.5, 3.25, 18.5, 21.125] * (BATCH_RECORDS // 4)), records // BATCH_RECORDS
    before, started = client.wait_until_idle(), time.perf_counter()
    for _ in range(batches):
        client.push(body)
    written = client.wait_until_idle() - before
    assert written == batches * BATCH_RECORDS * 3 // 4, f"{written:,} records came out"
    return batches * BATCH_RECORDS / (time.perf_counter() - started)


def delays(port, seconds, per_push):
    """At 1,000 records a second: from when each was due to be sent until a live tail of the output has it."""
    pushes, base = seconds * 1000 // per_push, 10
    bodies = [body_of([base + number] * per_push) for number in range(pushes)]
    feed, started = Client(port).open("/streams/warm_sensors/tail"), time.perf_counter() + 0.1

    def due(number):
        return started + number * per_push / 1000

    def push_share(first):
        client = Client(port)
        for number in range(first, pushes, PUSHERS):
            time.sleep(max(0, due(number) - time.perf_counter()))
            client.push(bodies[number])

    with ThreadPoolExecutor(PUSHERS) as pool:
        shares, found = pool.map(push_share, range(PUSHERS)), []
        for line in feed:
            if line.startswith(b"data: "):
                found.append(time.perf_counter() - due(json.loads(line[6:])["temperature"] - base))
            if len(found) == pushes * per_push:
                break
        list(shares)
    assert len(found) == pushes * per_push, f"{len(found):,} records came out"
    return found


def report(what, value, unit, target, is_met):
    print(
        f"{what:<44}{value:>12,.2f} {unit:<10} target {target:<10} {'met' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3_000_000, help="for the throughput")
    parser.add_argument("--seconds", type=int, default=10, help="for each latency")
    parser.add_argument("--per-push", type=int, nargs="+", default=[10, 1], help="records, for the latency")
    options = parser.parse_args()
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, server(Path(shutil.copy(PIPELINE, folder)).parent) as port:
        client = Client(port)
        client.wait_until_idle()
        ready = time.perf_counter() - started
        results = [report("ready, with the pipeline running", ready, "s", "3", ready <= 3)]
        for per_push in options.per_push:
            cpu = Client(port).cpu_seconds()
            cuts = statistics.quantiles(delays(port, options.seconds, per_push), n=100)
            what = f"push to output, 99th percentile, {per_push} a push"
            results.append(report(what, 1000 * cuts[98], "ms", "100", cuts[98] < 0.1))
            cpu = Client(port).cpu_seconds() - cpu
            print(f"  median {1000 * cuts[49]:.1f} ms; the server's CPU time {cpu:.1f} s")
        client = Client(port)
        cpu, rate = client.cpu_seconds(), throughput(client, options.records)
        results.append(report("pushed in batches and processed", rate, "records/s", "100,000", rate >= 1e5))
        print(f"  the server's CPU time {client.cpu_seconds() - cpu:.1f} s, loading its kernels included")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
