"""The contract of an engine."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from refold.plugins.component import Component

if TYPE_CHECKING:
    from refold.execution.run import Run


class Engine(Component):
    """Where a plan's work is done, registered under its name in the entry point group `refold.engines`.

    Its fields are the settings of a run profile.
    """

    @abstractmethod
    def execute(self, run: "Run") -> None:
        """Work through the plan's stages in order, and hand each outcome to `run` in the input's order."""
