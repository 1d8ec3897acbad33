import pytest

from support.history import put, saved
from support.server import client_of


@pytest.fixture
def folder(tmp_path):
    """A served folder, with a private one beside it."""
    served = tmp_path / "served"
    put(served / "in.jsonl", {"id": 1}, {"id": 2})
    put(tmp_path / "private/secret.jsonl", {"id": 99})
    text = """
        id: 5
        parameters: {source: in.jsonl, target: out.jsonl, bad: bad.jsonl}
        rejects: ${bad}
        from: {path: "${source}", format: jsonl}
        to: {path: "${target}", format: jsonl}
    """
    saved(served, text, "copy.yaml")
    return served


@pytest.fixture
def client(folder):
    with client_of(folder) as client:
        yield client
