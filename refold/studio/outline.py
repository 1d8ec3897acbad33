"""The boxes and arrows of a pipeline as it is written, however unfinished. Ids are those of its graph."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from refold.errors import Keys, mistake
from refold.pipeline.model import MAIN_FLOW
from refold.studio.catalog import flow_keys, processor

HEADER_KEYS = ("name", "id", "description", "parameters", "rejects", "max_rejects")
FLOW_KEYS = ("from", "steps", "to")


class Box(Struct, frozen=True):
    id: str
    flow: str
    role: Literal["source", "step", "destination"]
    at: Keys
    written: Any  # what stands at those keys

    @property
    def kind(self) -> str:
        """The step's processor."""
        keys = self.written if self.role == "step" and isinstance(self.written, dict) else ()
        return next((key for key in keys if key != "name"), "")

    @property
    def name(self) -> str:
        return str(self.written.get("name") or "") if self.kind else ""

    @property
    def value(self) -> Any:
        return self.written[self.kind] if self.kind else self.written

    @property
    def value_at(self) -> Keys:
        return (*self.at, self.kind) if self.kind else self.at

    @property
    def shorthand(self) -> str | None:
        """The setting that `value` stands for, if it is in the short form."""
        if self.role != "step":
            return None if isinstance(self.value, dict) else "path"
        model = processor(self.kind)
        return model.shorthand if model and model.is_short_form(self.value) else None

    @property
    def settings(self) -> dict[str, Any]:
        """The value in its long form."""
        if self.shorthand and self.value is not None:
            return {self.shorthand: self.value}
        return self.value if isinstance(self.value, dict) else {}

    @property
    def flow_keys(self) -> dict[str, bool]:
        if self.role == "step":
            return flow_keys(model) if (model := processor(self.kind)) else {}
        return {"flow": False} if self.role == "source" else {}

    @property
    def named_flows(self) -> list[str]:
        return [
            name
            for key in self.flow_keys
            for name in as_list(self.settings.get(key))
            if isinstance(name, str)
        ]


class Arrow(Struct, frozen=True):
    start: str
    end: str
    kind: Literal["own", "link", "routed"] = "own"


class Outline:
    def __init__(self, data: dict[str, Any]) -> None:
        self.flows = flows_of(data)
        self.boxes = {
            box.id: box for name, (flow, at) in self.flows.items() for box in _boxes(name, flow, at)
        }
        self.ends = {box.flow: box.id for box in self.boxes.values() if box.role != "destination"}
        self.arrows = list(self._arrows())

    def box(self, node: str) -> Box:
        if node not in self.boxes:
            raise mistake(f"the pipeline has no node {node!r}")
        return self.boxes[node]

    def input_of(self, node: str) -> str | None:
        """The box whose records this one takes, leaving aside other flows that it reads."""
        return next((arrow.start for arrow in self.arrows if arrow.end == node and arrow.kind == "own"), None)

    def holder_of(self, at: Keys) -> Box | None:
        """A named flow itself is held by its start."""
        at = (*at, "from") if len(at) == 2 and at[0] == "flows" else at
        return next((box for box in self.boxes.values() if at[: len(box.at)] == box.at), None)

    def _arrows(self) -> Iterator[Arrow]:
        last = ""
        for box in self.boxes.values():
            if box.role != "source":
                yield Arrow(last, box.id)
            if box.role != "destination":
                last = box.id
            for name in box.named_flows:
                if name in self.flows and name != box.flow:
                    yield self._link(box, name)

    def _link(self, box: Box, flow: str) -> Arrow:
        start = self.boxes[f"{flow}.from"]
        if start.written is None and box.kind == "filter":
            return Arrow(box.id, start.id, "routed")
        return Arrow(self.ends[flow], box.id, "link")


def flows_of(data: dict[str, Any]) -> dict[str, tuple[dict[str, Any], Keys]]:
    """Each flow's settings, and the keys that lead to them."""
    if isinstance(flows := data.get("flows"), dict) and flows:
        return {
            name: (flow if isinstance(flow, dict) else {}, ("flows", name)) for name, flow in flows.items()
        }
    return {MAIN_FLOW: (data, ())} if any(data.get(key) is not None for key in FLOW_KEYS) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _boxes(name: str, flow: dict[str, Any], at: Keys) -> Iterator[Box]:
    yield Box(f"{name}.from", name, "source", (*at, "from"), flow.get("from"))
    for index, step in enumerate(steps if isinstance(steps := flow.get("steps"), list) else ()):
        yield Box(f"{name}.{index + 1}", name, "step", (*at, "steps", index), step)
    for index, target in enumerate(as_list(flow.get("to"))):
        keys = (*at, "to", index) if isinstance(flow["to"], list) else (*at, "to")
        yield Box(f"{name}.to.{index + 1}" if index else f"{name}.to", name, "destination", keys, target)
