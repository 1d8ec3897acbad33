import pytest


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty history."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("REFOLD_HOME", str(folder))
    return folder
