"""A real Apache Hadoop NameNode and DataNode on loopback."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.daemons import free_port, listens, maven_classpath, program, serving

POM = Path(__file__).parent / "hadoop_jars" / "pom.xml"
QUICK_CLOSE = {
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 20,
    "dfs.client.block.write.locateFollowingBlock.retries": 10,
}
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode=INFO
"""


def write_configuration(file, settings):
    lines = [
        f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items()
    ]
    file.write_text("\n".join(["<configuration>", *lines, "</configuration>"]))


class HdfsCluster:
    """`settings` add to hdfs-site.xml, and `java_options` to each JVM's command line."""

    def __init__(self, folder, settings=None, java_options=()):
        self.folder = folder
        self.port, self.tls_port, self.rpc_port = free_port(), free_port(), free_port()
        self.url = f"webhdfs://127.0.0.1:{self.port}"
        self.superuser = getpass.getuser()
        self._java = [program("java"), "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}", *java_options]
        self._java += ["-cp", f"{folder}{os.pathsep}{maven_classpath(POM)}"]
        for name in ("core-site.xml", "hdfs-site.xml"):
            write_configuration(folder / name, {**self._settings(), **(settings or {})})
        for name in ("hdfs", "datanode"):  # the servers insist on the folders of their web pages
            (folder / "webapps" / name).mkdir(parents=True)
        (folder / "log4j.properties").write_text(LOGGING)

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
            **QUICK_CLOSE,
            "dfs.ls.limit": 10,  # so that a short listing has pages
            f"hadoop.proxyuser.{self.superuser}.hosts": "127.0.0.1",  # for HttpFS
            f"hadoop.proxyuser.{self.superuser}.users": "*",
            "dfs.replication": 1,
            "dfs.blocksize": 8 << 20,
        }

    def _command(self, main, *arguments):
        return [*self._java, f"org.apache.hadoop.hdfs.{main}", *arguments]

    def _run(self, main, *arguments):
        done = subprocess.run(self._command(main, *arguments), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def name_node(self):
        main, log = "server.namenode.NameNode", self.folder / "namenode.log"
        self._run(main, "-format", "-nonInteractive")
        return serving(self._command(main), log, lambda: listens(self.rpc_port))

    @contextmanager
    def running(self):
        command, log = self._command("server.datanode.DataNode"), self.folder / "datanode.log"
        with self.name_node(), serving(command, log, lambda: "sent block report" in log.read_text()):
            yield self

    def request(self, method, path, op, **parameters):
        """A WebHDFS call as the superuser, past the connector."""
        import requests

        url = f"http://127.0.0.1:{self.port}/webhdfs/v1{path}"
        response = requests.request(method, url, params={"op": op, "user.name": self.superuser, **parameters})
        response.raise_for_status()
        return response

    def set_safe_mode(self, action):
        self._run("tools.DFSAdmin", "-safemode", action)

    def set_space_quota(self, folder, size):
        """Makes `folder`, where writes past `size` bytes then fail. An open file counts as a block: 8 MiB."""
        self.request("PUT", folder, "MKDIRS")
        self.request("PUT", folder, "SETQUOTA", storagespacequota=size)


@pytest.fixture(scope="session")
def hdfs_cluster(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hadoop")).running() as cluster:
        yield cluster
