"""A real standalone Spark cluster on loopback: a master, and two workers with a core each."""

import os
import re
import signal
import sys
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.daemons import free_port, program, serving

SMALL_JVM = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true"
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1"}


class SparkCluster:
    def __init__(self, folder):
        self.folder = folder
        self.home = Path((find_spec("pyspark") or pytest.skip("needs pyspark")).origin).parent
        self.port = free_port()
        self.master = f"spark://127.0.0.1:{self.port}"
        self.workers = []

    def settings(self, **conf):
        """The engine's settings in a profile."""
        usual = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "512m",
            "spark.executor.memory": "512m",
            "spark.driver.extraJavaOptions": SMALL_JVM,
            "spark.executor.extraJavaOptions": SMALL_JVM,
            "spark.locality.wait": "0",
        }
        return {"master": self.master, "conf": usual | conf}

    def _daemon(self, name, main, ready, *arguments):
        command = [program("java"), "-Xmx128m", *SMALL_JVM.split(), "-Dspark.master.rest.enabled=false"]
        command += ["-cp", f"{self.home}/jars/*", f"org.apache.spark.deploy.{main}"]
        command += ["--host", "127.0.0.1", "--webui-port", str(free_port()), *arguments]
        environment = {**os.environ, **LOOPBACK, "SPARK_HOME": str(self.home), "SPARK_SCALA_VERSION": "2.13"}
        environment |= {"SPARK_LOCAL_DIRS": str(self.folder), "PYSPARK_PYTHON": sys.executable}
        log = self.folder / f"{name}.log"
        return serving(command, log, lambda: ready in log.read_text(), environment)

    @contextmanager
    def running(self):
        with ExitStack() as servers:
            servers.enter_context(self._daemon("master", "master.Master", "ALIVE", "--port", str(self.port)))
            for name in ("worker-1", "worker-2"):
                options = ["--cores", "1", "--memory", "1g", "--work-dir", self.folder / name, self.master]
                worker = self._daemon(name, "worker.Worker", "Successfully registered", *options)
                self.workers.append(servers.enter_context(worker))
            servers.callback(lambda: [_kill(executor) for executor in self.executors()])
            yield self

    def executors(self):
        """The process ids of the executors that our two workers have started."""
        lists = (
            file for worker in self.workers for file in Path(f"/proc/{worker.pid}/task").glob("*/children")
        )
        found = []
        for file in lists:
            with suppress(OSError):  # a thread has ended meanwhile
                found += map(int, re.findall(r"\d+", file.read_text()))
        return found

    def kill_an_executor(self):
        return _kill(self.executors()[0])


def _kill(process_id):
    with suppress(ProcessLookupError):
        os.kill(process_id, signal.SIGKILL)
    return process_id
