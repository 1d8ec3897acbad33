"""A real Apache Hadoop NameNode and DataNode on loopback."""

import getpass
import hashlib
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

POM = Path(__file__).parent / "hadoop_jars" / "pom.xml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "refold-tests"
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """The path of a program that `.ci/install-servers` installs; skips the test without it."""
    folders = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(CACHE / "servers" / "bin")])
    return shutil.which(name, path=folders) or pytest.skip(f"needs {name}: run .ci/install-servers")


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


def _classpath():
    cached = CACHE / f"hadoop-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}.classpath"
    if not cached.exists() or not all(map(os.path.exists, cached.read_text().split(os.pathsep))):
        CACHE.mkdir(parents=True, exist_ok=True)
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={cached}"]
        subprocess.run([program("mvn"), "-q", "-B", "-f", POM, *goal], check=True)
    return cached.read_text()


class HdfsCluster:
    """`settings` add to hdfs-site.xml, and `java_options` to each JVM's command line."""

    def __init__(self, folder, settings=None, java_options=()):
        self.folder = folder
        self.port, self.tls_port, self.rpc_port = free_port(), free_port(), free_port()
        self.url = f"webhdfs://127.0.0.1:{self.port}"
        self.superuser = getpass.getuser()
        self._java = [program("java"), "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}", *java_options]
        self._java += ["-cp", f"{folder}{os.pathsep}{_classpath()}"]
        properties = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>\n"
            for name, value in {**self._settings(), **(settings or {})}.items()
        )
        for name in ("core-site.xml", "hdfs-site.xml"):
            (folder / name).write_text(f"<configuration>\n{properties}</configuration>\n")
        for name in ("hdfs", "datanode"):  # the servers insist on the folders of their web pages
            (folder / "webapps" / name).mkdir(parents=True)
        (folder / "log4j.properties").write_text(
            LOGGING + "log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode=INFO\n"
        )

    def _settings(self):
        any_port = ("address", "ipc.address", "http.address", "https.address")
        return {
            "fs.defaultFS": f"hdfs://127.0.0.1:{self.rpc_port}",
            "hadoop.tmp.dir": self.folder / "data",
            "dfs.namenode.http-address": f"127.0.0.1:{self.port}",
            "dfs.namenode.https-address": f"127.0.0.1:{self.tls_port}",
            **{f"dfs.datanode.{name}": f"127.0.0.1:{free_port()}" for name in any_port},
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.delegation.token.always-use": "true",
            "dfs.namenode.redundancy.considerLoad": "false",
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 20,
            "dfs.client.block.write.locateFollowingBlock.retries": 10,
            "dfs.replication": 1,
            "dfs.blocksize": 8 << 20,
        }

    def _command(self, main, *arguments):
        return [*self._java, f"org.apache.hadoop.hdfs.{main}", *arguments]

    def _run(self, main, *arguments):
        done = subprocess.run(self._command(main, *arguments), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    @contextmanager
    def running(self):
        name_node, data_node = "server.namenode.NameNode", "server.datanode.DataNode"
        name_log, data_log = self.folder / "namenode.log", self.folder / "datanode.log"
        self._run(name_node, "-format", "-nonInteractive")
        with ExitStack() as servers:
            servers.enter_context(serving(self._command(name_node), name_log, lambda: listens(self.rpc_port)))
            servers.enter_context(
                serving(
                    self._command(data_node), data_log, lambda: "sent block report" in data_log.read_text()
                )
            )
            yield self

    def request(self, method, path, op, **parameters):
        """A WebHDFS call as the superuser, past the connector."""
        import requests

        url = f"http://127.0.0.1:{self.port}/webhdfs/v1{path}"
        response = requests.request(method, url, params={"op": op, "user.name": self.superuser, **parameters})
        response.raise_for_status()
        return response

    def set_space_quota(self, folder, size):
        """Makes `folder`, where writes past `size` bytes then fail. An open file counts as a block: 8 MiB."""
        self.request("PUT", folder, "MKDIRS")
        self.request("PUT", folder, "SETQUOTA", storagespacequota=size)


@pytest.fixture(scope="session")
def hdfs_cluster(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hadoop")).running() as cluster:
        yield cluster
