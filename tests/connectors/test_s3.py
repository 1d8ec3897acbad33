import pytest
from pydantic import ValidationError

from refold.connectors import s3
from refold.plugins.conformance import CONTENT, ConnectorConformance, names, read, write
from refold.storage.location import Location
from support.daemons import free_port


def on(server, bucket, **settings):
    return Location(s3.S3(scheme="s3", authority=bucket, **{**server.settings, **settings}), "/data")


@pytest.fixture(scope="module")
def bucket(s3_server):
    return s3_server.new_bucket()


@pytest.fixture
def folder(s3_server, bucket, tmp_path):
    return on(s3_server, bucket) / tmp_path.name


class TestS3(ConnectorConformance):
    @pytest.fixture
    def folder(self, folder):
        return folder


def test_a_large_object_is_copied_in_parts(folder, monkeypatch):
    monkeypatch.setattr(s3, "_COPY_PART_BYTES", 5 << 20)
    source, target = write(folder / "source", CONTENT * 4), write(folder / "target", b"old")
    folder.connector.rename(source.path, target.path, overwrite=True)
    assert (names(folder), read(target)) == (["target"], CONTENT * 4)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_server_refuses_a_key_that_was_taken_during_the_upload(s3_server, bucket, folder, copies):
    file = folder / "file"
    with pytest.raises(FileExistsError), folder.connector.create(file.path) as stream:
        stream.write(CONTENT * copies)
        write(file, b"first")
    assert read(file) == b"first"
    assert not s3_server.client.list_multipart_uploads(Bucket=bucket, Prefix=file.path[1:]).get("Uploads")


def test_an_object_replaced_in_mid_read_is_an_error(s3_server, bucket, folder):
    file = write(folder / "file", CONTENT)
    with folder.connector.read(file.path) as stream:
        stream.read(10)
        s3_server.client.put_object(Bucket=bucket, Key=file.path[1:], Body=CONTENT[::-1])
        with pytest.raises(OSError, match="changed while it was being read"):
            stream.read()


def test_a_folder_marker_is_an_empty_folder(s3_server, bucket, folder):
    s3_server.client.put_object(Bucket=bucket, Key=folder.path[1:] + "/")
    assert names(folder) == []
    folder.connector.delete(folder.path)
    assert folder.connector.stat(folder.path) is None


def test_failures_name_their_cause(s3_server, bucket, monkeypatch):
    monkeypatch.setenv("WRONG", "wrong-secret")
    with pytest.raises(OSError, match="NoSuchBucket"):
        on(s3_server, "missing").connector.stat("/file")
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch"):
        names(on(s3_server, bucket, secret_key="${env:WRONG}"))
    with pytest.raises(PermissionError, match="AccessDenied"):
        names(on(s3_server, bucket, anonymous=True))
    with pytest.raises(ConnectionError, match="Could not connect"):
        names(on(s3_server, bucket, endpoint=f"http://127.0.0.1:{free_port()}", retries=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"authority": "host:9000"}, "goes in a connection's `endpoint`"),
        ({"access_key": "id"}, "go together"),
        ({"access_key": "id", "secret_key": "plain"}, "a secret is written as"),
        ({"endpoint": "host:9000"}, "starts with https://"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        s3.S3.model_validate({"scheme": "s3", "authority": "bucket", **settings})
