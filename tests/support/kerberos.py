"""A real KDC, and an HDFS cluster that demands its tickets and TLS, on loopback."""

import subprocess

import pytest

from support.daemons import free_port, listens, program, serving
from support.hadoop import HdfsCluster, write_configuration

REALM = "REFOLD.TEST"
CONFIGURATION = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
{realm} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
"""


def _run(name, *arguments):
    subprocess.run([program(name), *map(str, arguments)], check=True, capture_output=True)


def _secure_settings(keytab):
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.security.token.service.use_ip": "true",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": f"HTTP/127.0.0.1@{REALM}",
        "hadoop.http.authentication.kerberos.keytab": keytab,
        "hadoop.http.filter.initializers": "org.apache.hadoop.hdfs.web.AuthFilterInitializer",
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.permissions.enabled": "false",
        "dfs.web.authentication.kerberos.principal": f"HTTP/127.0.0.1@{REALM}",
        "dfs.web.authentication.kerberos.keytab": keytab,
    }
    for node in ("namenode", "datanode"):
        settings[f"dfs.{node}.kerberos.principal"] = f"hdfs/127.0.0.1@{REALM}"
        settings[f"dfs.{node}.keytab.file"] = keytab
    return settings


def _make_certificate(folder):
    store, password = folder / "server.p12", "test-only"
    options = ["-keystore", store, "-storepass", password, "-alias", "server"]
    _run(
        "keytool",
        "-genkeypair",
        *options,
        "-keyalg",
        "EC",
        "-dname",
        "CN=127.0.0.1",
        "-ext",
        "san=ip:127.0.0.1",
    )
    _run("keytool", "-exportcert", *options, "-rfc", "-file", folder / "ca.pem")
    values = {"location": store, "password": password, "keypassword": password, "type": "pkcs12"}
    write_configuration(folder / "ssl-server.xml", {f"ssl.server.keystore.{k}": v for k, v in values.items()})
    return str(folder / "ca.pem")


@pytest.fixture(scope="module")
def kerberized_cluster(tmp_path_factory):
    """An `HdfsCluster` with a `ca_file`. Meanwhile this process holds a ticket of the user `analyst`."""
    pytest.importorskip("requests_gssapi")
    folder, port = tmp_path_factory.mktemp("kerberos"), free_port()
    configuration, keytab = folder / "krb5.conf", folder / "all.keytab"
    configuration.write_text(CONFIGURATION.format(realm=REALM, port=port, folder=folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KRB5_CONFIG", str(configuration))
        patch.setenv("KRB5_KDC_PROFILE", str(configuration))
        patch.setenv("KRB5CCNAME", f"FILE:{folder}/tickets")
        _run("kdb5_util", "create", "-s", "-P", "test-only")
        for principal in ("hdfs/127.0.0.1", "HTTP/127.0.0.1", "analyst"):
            _run("kadmin.local", "addprinc", "-randkey", principal)
            _run("kadmin.local", "ktadd", "-k", keytab, principal)
        cluster = HdfsCluster(
            folder, _secure_settings(keytab), [f"-Djava.security.krb5.conf={configuration}"]
        )
        cluster.ca_file = _make_certificate(folder)
        with (
            serving([program("krb5kdc"), "-n"], folder / "kdc.log", lambda: listens(port)),
            cluster.running(),
        ):
            _run("kinit", "-k", "-t", keytab, "analyst")
            yield cluster
