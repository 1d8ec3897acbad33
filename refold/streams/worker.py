"""A streaming pipeline on a thread of its own, which starts again from the last commit after any failure."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Literal

from refold.base.redaction import without_secrets
from refold.errors import PipelineError, RefoldError
from refold.streams.checkpoint import Checkpoint
from refold.streams.latest import Latest
from refold.streams.live_plan import LivePlan
from refold.streams.places import Places
from refold.streams.pump import Pump

State = Literal["starting", "running", "retrying", "failed", "stopping", "stopped"]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_logger = logging.getLogger("refold.streams")


class Worker:
    """`retrying` is for failures that may pass, and `failed` for mistakes, until the next deploy."""

    def __init__(self, file: str, checkpoint: Checkpoint, places: Places) -> None:
        self.file = file
        self.checkpoint = checkpoint
        self._state: State = "starting"
        self.error: str | None = None
        self.live: LivePlan | None = None
        self.latest = Latest()
        self.held = 0
        self._places = places
        self._pause = _FIRST_PAUSE
        self._wanted: tuple[Callable[[], LivePlan] | None, threading.Event] = (None, threading.Event())
        self._switch = threading.Event()  # set when `_wanted` has changed
        self._wake = threading.Event()
        self._settled = self._wanted[1]  # of the deploy that the thread is working on
        self._thread: threading.Thread | None = None
        self._changing = threading.Lock()

    @property
    def state(self) -> State:
        make_plan, settled = self._wanted
        return self._state if settled.is_set() else "starting" if make_plan else "stopping"

    def deploy(self, make_plan: Callable[[], LivePlan] | None) -> None:
        """Takes effect between two micro-batches. None stops it, until the next deploy."""
        with self._changing:
            self._wanted = (make_plan, threading.Event())
            self._switch.set()
            self._wake.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name=f"refold {self.file}", daemon=True)
                self._thread.start()

    def wait(self, seconds: float) -> None:
        """Until the last `deploy` has come to something."""
        self._wanted[1].wait(seconds)

    def _run(self) -> None:
        while True:
            with self._changing:
                self._switch.clear()
                make_plan, self._settled = self._wanted
                if make_plan is None:
                    self._thread = None
                    return self._become("stopped", None)
            self.live, self._pause = None, _FIRST_PAUSE
            while not self._switch.is_set():
                self._attempt(make_plan)

    def _attempt(self, make_plan: Callable[[], LivePlan]) -> None:
        try:
            self.live = self.live or make_plan()
            with ExitStack() as cleanup:
                self._pump(Pump(self.live, self.checkpoint, self._places, self._wake, cleanup))
        except Exception as error:
            is_mistake = isinstance(error, PipelineError)
            text = str(error) if isinstance(error, RefoldError) else f"{type(error).__name__}: {error}"
            text = self.live.plan.graph.parameters.without_secret_values(text) if self.live else text
            self._become("failed" if is_mistake else "retrying", without_secrets(text))
            self._switch.wait(None if is_mistake else self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _pump(self, pump: Pump) -> None:
        while True:
            self._wake.clear()
            if self._switch.is_set():
                return pump.files.roll(everything=True)
            _, results = pump.turn()
            self.latest.add(results)
            self.held, self._pause = pump.batches.held, _FIRST_PAUSE
            self._become("running", None)
            pump.rest()

    def _become(self, state: State, error: str | None) -> None:
        if error and error != self.error:
            _logger.error("%s: %s", self.file, error)
        self._state, self.error = state, error
        self._settled.set()
