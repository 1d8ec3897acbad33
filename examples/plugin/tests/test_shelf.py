import pytest
from refold_example.shelf import Shelf

from refold.plugins.conformance import ConnectorConformance
from refold.storage.location import Location


class TestShelf(ConnectorConformance):
    @pytest.fixture
    def folder(self, tmp_path):
        return Location(Shelf(scheme="shelf", database=str(tmp_path / "shelf.sqlite")), "/tests")
