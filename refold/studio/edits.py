"""The changes that the page asks for. Each changes a pipeline's data, and gives the node to select."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import count
from operator import getitem
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from refold.errors import Keys, mistake
from refold.pipeline.document import Document
from refold.pipeline.model import MAIN_FLOW
from refold.studio.outline import FLOW_KEYS, Box, Outline, as_list, flows_of
from refold.studio.short_forms import shortest_form
from refold.studio.wire import from_wire
from refold.studio.yaml_pairing import editable
from refold.studio.yaml_rewrite import Rewritten, rewrite

Data = dict[str, Any]
Settings = Annotated[Data, BeforeValidator(from_wire)]
_KEY_ORDER = ("name", "id", "description", "parameters", "rejects", "max_rejects", "flows", *FLOW_KEYS)


class Change(BaseModel):
    @abstractmethod
    def apply(self, data: Data) -> str | None: ...


class Configure(Change):
    """New settings for a node, in their long form."""

    do: Literal["configure"]
    node: str
    settings: Settings
    name: str = ""

    def apply(self, data: Data) -> str:
        box = Outline(data).box(self.node)
        _configure(data, box, self.settings)
        if box.kind and self.name != box.name:
            _put(box.written, "name", self.name or None, ("name", box.kind))
        return self.node


class Describe(Change):
    """New values for the keys at the top of the file; None removes one."""

    do: Literal["describe"]
    settings: Settings

    def apply(self, data: Data) -> None:
        for key, value in self.settings.items():
            _put(data, key, value)


class AddSource(Change):
    """Starts a new flow."""

    do: Literal["add_source"]
    settings: Settings

    def apply(self, data: Data) -> str:
        source = self.settings["path"] if self.settings.keys() == {"path"} else self.settings
        if not flows_of(data):
            _put(data, "from", source)
            return f"{MAIN_FLOW}.from"
        flows = _named_flows(data)
        name = _free_name(source, flows)
        flows[name] = {"from": source}
        return f"{name}.from"


class Route(Change):
    """Starts a new flow with the records that a filter leaves out."""

    do: Literal["route"]
    node: str

    def apply(self, data: Data) -> str:
        box = Outline(data).box(self.node)
        flows = _named_flows(data)
        name = _free_name("others", flows)
        _configure(data, _box_of(data, box.written), box.settings | {"otherwise": name})
        flows[name] = {}
        return f"{name}.from"


class AddStep(Change):
    do: Literal["add_step"]
    after: str
    kind: str

    def apply(self, data: Data) -> str:
        return _insert(data, Outline(data).box(self.after), {self.kind: {}})


class AddDestination(Change):
    do: Literal["add_destination"]
    after: str
    path: str

    def apply(self, data: Data) -> str:
        name = Outline(data).box(self.after).flow
        flow = _flow(data, name)
        others = as_list(flow.get("to"))
        _put(flow, "to", [*others, self.path] if others else self.path)
        return f"{name}.to.{len(others) + 1}" if others else f"{name}.to"


class Move(Change):
    """Puts a step after another node, of any flow."""

    do: Literal["move"]
    node: str
    after: str

    def apply(self, data: Data) -> str:
        outline = Outline(data)
        box, after = outline.box(self.node), outline.box(self.after)
        if box.role != "step":
            raise mistake("only steps can be moved")
        steps = _flow(data, box.flow)["steps"]
        steps[box.at[-1]] = hole = object()
        _insert(data, after, box.written)
        steps.remove(hole)
        _put(_flow(data, box.flow), "steps", steps or None)
        return _box_of(data, box.written).id


class Remove(Change):
    """Removes a step or a destination; a source takes its flow with it. Nothing is selected in its place."""

    do: Literal["remove"]
    node: str

    def apply(self, data: Data) -> None:
        box = Outline(data).box(self.node)
        flow = _flow(data, box.flow)
        if box.role != "source":
            key = "steps" if box.role == "step" else "to"
            rest = [item for index, item in enumerate(as_list(flow[key])) if box.at[-1] not in (index, key)]
            _put(flow, key, rest or None)
            return
        if flow is data:
            for key in FLOW_KEYS:
                data.pop(key, None)
        else:
            _replace_references(data, box.flow, None)
            del data["flows"][box.flow]
            _put(data, "flows", data["flows"] or None)
        if "flows" not in data:
            data["from"] = None  # which marks the file as a pipeline


class Link(Change):
    """Makes a node, such as a join, read a flow."""

    do: Literal["link"]
    flow: str
    node: str

    def apply(self, data: Data) -> str:
        box = Outline(data).box(self.node)
        if box.role != "step" or not box.flow_keys or box.flow == self.flow:
            raise mistake("a flow can be linked to a step of another flow that reads flows, such as a join")
        key, takes_list = next(iter(box.flow_keys.items()))
        names = list(dict.fromkeys([*as_list(box.settings.get(key)), self.flow]))
        _configure(data, box, box.settings | {key: names if takes_list else self.flow})
        return self.node


class RenameFlow(Change):
    do: Literal["rename_flow"]
    flow: str
    name: str

    def apply(self, data: Data) -> str:
        if not self.name or self.name in flows_of(data):
            raise mistake(f"there is already a flow {self.name!r}" if self.name else "a flow needs a name")
        flows = _named_flows(data, self.name)
        _replace_references(data, self.flow, self.name)
        data["flows"] = {self.name if name == self.flow else name: flow for name, flow in flows.items()}
        return f"{self.name}.from"


class Correct(Change):
    """Accepts a suggestion for one key or value."""

    do: Literal["correct"]
    node: str | None = None
    at: Keys
    is_key: bool
    old: str
    new: str

    def apply(self, data: Data) -> str | None:
        with suppress(LookupError, TypeError):
            holder = _holder(data, self.at)
            if not self.is_key and holder[self.at[-1]] == self.old:
                holder[self.at[-1]] = self.new
                return self.node
            if self.is_key and self.old in holder and self.new not in holder:
                for key in list(holder):
                    holder[self.new if key == self.old else key] = holder.pop(key)
                return self.node
        raise mistake(f"`{self.old}` is no longer there, or `{self.new}` is there already")


Edit = Annotated[
    Configure
    | Describe
    | Correct
    | AddSource
    | Route
    | AddStep
    | AddDestination
    | Move
    | Remove
    | Link
    | RenameFlow,
    Field(discriminator="do"),
]


def applied(edit: Change, document: Document) -> tuple[Rewritten, str | None, dict[str, str]]:
    """The new text, the node to select, and the id that each node had before, as ids count positions."""
    data = editable(document.data)
    before = Outline(data).boxes
    node = edit.apply(data)
    after = Outline(data).boxes
    by_object = {id(box.written): box.id for box in before.values() if box.written is not None}
    former_ids = {new: old for new, box in after.items() if (old := by_object.get(id(box.written)))}
    if before.keys() == after.keys():  # a source or destination with new settings is a new object
        former_ids = {same: same for same in after} | former_ids
    return rewrite(document, data), node, former_ids


def _configure(data: Data, box: Box, settings: Data) -> None:
    value = shortest_form(box, settings)
    if box.role == "source":
        _put(_flow(data, box.flow), "from", value)
    else:
        _set(data, box.value_at, value)


def _box_of(data: Data, step: Any) -> Box:
    return next(box for box in Outline(data).boxes.values() if box.written is step)


def _insert(data: Data, after: Box, step: Any) -> str:
    flow = _flow(data, after.flow)
    steps = as_list(flow.get("steps"))
    index = int(after.at[-1]) + 1 if after.role == "step" else 0 if after.role == "source" else len(steps)
    steps.insert(index, step)
    _put(flow, "steps", steps)
    return f"{after.flow}.{index + 1}"


def _flow(data: Data, name: str) -> Data:
    flow, at = flows_of(data)[name]
    if at:
        _set(data, at, flow)  # a flow with nothing under its name is None until now
    return flow


def _named_flows(data: Data, name: str | None = None) -> Data:
    """`flows`, into which a flow at the top level is moved first."""
    if not (isinstance(data.get("flows"), dict) and data["flows"]):
        flow = {key: data.pop(key) for key in FLOW_KEYS if key in data}
        _put(data, "flows", {name or _free_name(flow.get("from"), ()): flow})
    flows: Data = data["flows"]
    return flows


def _free_name(source: Any, taken: Iterable[str]) -> str:
    if isinstance(source, dict):
        source = source.get("path") or source.get("stream") or source.get("flow")
    stem = source.rstrip("/").rpartition("/")[2].partition(".")[0] if isinstance(source, str) else ""
    stem = "_".join(re.findall(r"[^\W_]+", stem)) or "flow"
    return next(
        name for number in count(1) if (name := stem if number == 1 else f"{stem}_{number}") not in taken
    )


def _replace_references(data: Data, old: str, new: str | None) -> None:
    for box in Outline(data).boxes.values():
        if old in box.named_flows:
            settings = dict(box.settings)
            for key in box.flow_keys.keys() & settings.keys():
                names = [kept for name in as_list(settings[key]) if (kept := new if name == old else name)]
                _put(
                    settings, key, (names if isinstance(settings[key], list) else names[0]) if names else None
                )
            _configure(data, box, settings)


def _set(data: Any, at: Keys, value: Any) -> None:
    _holder(data, at)[at[-1]] = value


def _holder(data: Any, at: Keys) -> Any:
    return reduce(getitem, at[:-1], data)


def _put(mapping: Data, key: str, value: Any, order: tuple[str, ...] = _KEY_ORDER) -> None:
    """Sets a key, or with None removes it. A new key goes before those that follow it in `order`."""
    if value is None:
        mapping.pop(key, None)
        return
    later = order[order.index(key) + 1 :] if key in order and key not in mapping else ()
    keys = list(mapping)
    first_later = next((index for index, other in enumerate(keys) if other in later), len(keys))
    mapping[key] = value
    for other in keys[first_later:]:
        mapping[other] = mapping.pop(other)
