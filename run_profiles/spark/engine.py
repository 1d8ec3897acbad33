"""The Spark engine: the local engine's stages, as tasks on a cluster."""

import warnings
from importlib.util import find_spec

from refold.errors import RunError
from refold.execution.run import Run
from refold.plugins.engine import Engine

from .settings import SparkSettings


class SparkEngine(SparkSettings, Engine[Run]):
    """Runs on a Spark cluster, and gives the same records in the same order as the local engine."""

    def execute(self, run: Run) -> None:
        if not find_spec("pyspark"):
            raise RunError("the spark engine needs pyspark: install refold with its `spark` extra")
        # It warns of new versions of pandas, whose parts of it we do not use.
        warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
        from .driver import execute

        execute(self, run)
