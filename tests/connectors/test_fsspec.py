import uuid

import pytest
from pydantic import ValidationError

from refold.connectors.fsspec import Fsspec
from refold.plugins.conformance import ConnectorConformance, read
from refold.storage.location import Location

fsspec = pytest.importorskip("fsspec")


class TestMemory(ConnectorConformance):
    @pytest.fixture
    def folder(self):
        return Location(Fsspec(scheme="memory", authority="bucket"), f"/{uuid.uuid4()}")


class TestDisk(ConnectorConformance):
    @pytest.fixture
    def folder(self, tmp_path):
        return Location(Fsspec(scheme="local", options={"auto_mkdir": "false"}), str(tmp_path))


def test_options_arrive_typed_and_secrets_stay_out_of_errors(monkeypatch):
    class Refusing(fsspec.AbstractFileSystem):
        def __init__(self, **options):
            raise RuntimeError(options)

    fsspec.register_implementation("refusing", Refusing, clobber=True)
    monkeypatch.setenv("PASSWORD", "s3cr3t")
    options = {"port": "22", "anon": "false", "id": "007"}
    connector = Fsspec(scheme="refusing", options=options, secrets={"password": "${env:PASSWORD}"})
    with pytest.raises(OSError) as failure:
        read(Location(connector, "/file"))
    assert (
        failure.value.strerror == "RuntimeError: {'port': 22, 'anon': False, 'id': '007', 'password': '***'}"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheme": "webhdsf"}, "unknown URL scheme 'webhdsf'; did you mean webhdfs?"),
        ({"scheme": "oci"}, "needs another package: Install ocifs"),
        ({"scheme": "memory", "options": {"password": "plain"}}, "password belongs under `secrets`"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        Fsspec.model_validate(settings)
