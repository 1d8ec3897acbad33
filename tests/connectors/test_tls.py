import ssl
import subprocess

import pytest

from refold.connectors.files.hdfs import Hdfs
from refold.connectors.files.http import Http
from refold.connectors.files.s3 import S3
from support.daemons import program

S3_KEYS = {"region": "test", "access_key": "dummy", "secret_key": "${env:DUMMY_KEY}"}


@pytest.fixture(scope="module")
def self_signed(tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "both.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=refold"]
    subprocess.run([*command, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


@pytest.mark.parametrize(
    "connector",
    [
        lambda address: Http(scheme="https", authority=address),
        lambda address: Hdfs(scheme="swebhdfs", authority=address),
        lambda address: S3(scheme="s3", authority="bucket", endpoint=f"https://{address}", **S3_KEYS),
    ],
)
@pytest.mark.parametrize("speaks_tls", [True, False])
def test_only_an_unknown_authority_suggests_a_ca_file(serve, self_signed, monkeypatch, connector, speaks_tls):
    monkeypatch.setenv("DUMMY_KEY", "dummy")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    address = serve(lambda exchange: exchange.send(200), self_signed if speaks_tls else None)
    with pytest.raises(OSError, match="SSL") as failure:
        connector(address).stat("/CERTIFICATE")
    assert ("set ca_file" in str(failure.value)) == speaks_tls
