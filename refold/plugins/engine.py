"""The contract of an engine."""

from abc import abstractmethod
from typing import Generic, TypeVar

from refold.plugins.component import Component

Run = TypeVar("Run")  # `refold.execution.run.Run`, which lies in a layer above


class Engine(Component, Generic[Run]):
    """Where a plan's work is done, registered under its name in the entry point group `refold.engines`.

    Its fields are the settings of a run profile.
    """

    @abstractmethod
    def execute(self, run: Run) -> None:
        """Work through the stages of the run, and hand it their outcomes in order."""
