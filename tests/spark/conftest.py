import pytest

from support.spark import LOOPBACK, SparkCluster


@pytest.fixture(scope="session")
def spark_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOOPBACK.items():
            patch.setenv(name, value)
        with SparkCluster(tmp_path_factory.mktemp("spark")).running() as cluster:
            yield cluster
