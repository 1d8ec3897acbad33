"""A real S3 server, MinIO, on loopback."""

import os
import uuid
from urllib.request import urlopen

import pytest

from support.daemons import free_port, program, serving

ACCESS_KEY, SECRET_KEY = "refold-tests", "not-a-real-secret"


class S3Server:
    """`settings` is a profile's connection to it, and `client` goes past the connector."""

    def __init__(self, endpoint):
        self.settings = {
            "endpoint": endpoint,
            "region": "us-east-1",
            "access_key": ACCESS_KEY,
            "secret_key": "${env:REFOLD_TEST_S3_SECRET}",
        }
        self.client = pytest.importorskip("boto3").client(
            "s3",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def new_bucket(self):
        name = uuid.uuid4().hex
        self.client.create_bucket(Bucket=name)
        return name


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    command = [program("minio"), "server", "--address", address, "--certs-dir", "certs", "data"]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }

    def is_ready():
        with urlopen(f"http://{address}/minio/health/cluster", timeout=5) as answer:
            return answer.status == 200

    with pytest.MonkeyPatch.context() as patch, serving(command, folder / "minio.log", is_ready, environment):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("REFOLD_TEST_S3_SECRET", SECRET_KEY)
        yield S3Server(f"http://{address}")
