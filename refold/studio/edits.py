"""The changes that the page asks for. Each changes a pipeline's data, and gives the node to select."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from itertools import count
from operator import getitem
from typing import Annotated, Any

from pydantic import BeforeValidator, SkipValidation, ValidationError, validate_call

from refold.errors import Keys, mistake
from refold.pipeline.document import Document
from refold.pipeline.model import MAIN_FLOW
from refold.studio.outline import FLOW_KEYS, HEADER_KEYS, Box, Outline, as_list, flows_of
from refold.studio.short_forms import shortest_form
from refold.studio.wire import from_wire
from refold.studio.yaml_pairing import editable, rename_key
from refold.studio.yaml_rewrite import Rewritten, rewrite

Data = Annotated[dict[str, Any], SkipValidation]  # which would copy it
Settings = Annotated[dict[str, Any], BeforeValidator(from_wire)]
Change = Callable[..., str | None]
_KEY_ORDER = (*HEADER_KEYS, "flows", *FLOW_KEYS)
_CHANGES: dict[str, Change] = {}


def applied(
    document: Document, /, do: str = "", **arguments: Any
) -> tuple[Rewritten, str | None, dict[str, str]]:
    """The new text, the node to select, and the id that each node had before, as ids count positions."""
    if do not in _CHANGES:
        raise mistake(f"there is no edit {do!r}")
    data = editable(document.data)
    before = Outline(data).boxes
    try:
        node = _CHANGES[do](data, **arguments)
    except ValidationError as error:
        raise mistake(f"the edit is malformed: {error.errors()[0]['msg']}") from error
    after = Outline(data).boxes
    by_object = {id(box.written): box.id for box in before.values() if box.written is not None}
    former_ids = {new: old for new, box in after.items() if (old := by_object.get(id(box.written)))}
    if before.keys() == after.keys():  # a source or destination with new settings is a new object
        former_ids = {same: same for same in after} | former_ids
    return rewrite(document, data), node, former_ids


def _change(function: Change) -> Change:
    """The page calls it by its name, with all the arguments but `data`."""
    _CHANGES[function.__name__] = validate_call(function)
    return function


@_change
def configure(data: Data, node: str, settings: Settings, name: str = "") -> str:
    """New settings for a node, in their long form."""
    box = Outline(data).box(node)
    _configure(data, box, settings)
    if box.kind and name != box.name:
        _put(box.written, "name", name or None, ("name", box.kind))
    return node


@_change
def describe(data: Data, settings: Settings) -> None:
    """New values for the keys at the top of the file; None removes one."""
    for key, value in settings.items():
        _put(data, key, value)


@_change
def add_source(data: Data, settings: Settings) -> str:
    """Starts a new flow."""
    source = settings["path"] if settings.keys() == {"path"} else settings
    if not flows_of(data):
        _put(data, "from", source)
        return f"{MAIN_FLOW}.from"
    flows = _named_flows(data)
    name = _free_name(source, flows)
    flows[name] = {"from": source}
    return f"{name}.from"


@_change
def route(data: Data, node: str) -> str:
    """Starts a new flow with the records that a filter leaves out."""
    box = Outline(data).box(node)
    flows = _named_flows(data)
    name = _free_name("others", flows)
    _configure(data, _box_of(data, box.written), box.settings | {"otherwise": name})
    flows[name] = {}
    return f"{name}.from"


@_change
def add_step(data: Data, after: str, kind: str) -> str:
    return _insert(data, Outline(data).box(after), {kind: {}})


@_change
def add_destination(data: Data, after: str, path: str) -> str:
    name = Outline(data).box(after).flow
    flow = _flow(data, name)
    others = as_list(flow.get("to"))
    _put(flow, "to", [*others, path] if others else path)
    return f"{name}.to.{len(others) + 1}" if others else f"{name}.to"


@_change
def move(data: Data, node: str, after: str) -> str:
    """Puts a step after another node, of any flow."""
    box, leader = map(Outline(data).box, (node, after))
    if box.role != "step":
        raise mistake("only steps can be moved")
    steps = _flow(data, box.flow)["steps"]
    steps[box.at[-1]] = hole = object()
    _insert(data, leader, box.written)
    steps.remove(hole)
    _put(_flow(data, box.flow), "steps", steps or None)
    return _box_of(data, box.written).id


@_change
def remove(data: Data, node: str) -> None:
    """Removes a step or a destination; a source takes its flow with it. Nothing is selected in its place."""
    box = Outline(data).box(node)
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


@_change
def link(data: Data, flow: str, node: str) -> str:
    """Makes a node, such as a join, read a flow."""
    box = Outline(data).box(node)
    if box.role != "step" or not box.flow_keys or box.flow == flow:
        raise mistake("a flow can be linked to a step of another flow that reads flows, such as a join")
    key, takes_list = next(iter(box.flow_keys.items()))
    names = list(dict.fromkeys([*as_list(box.settings.get(key)), flow]))
    _configure(data, box, box.settings | {key: names if takes_list else flow})
    return node


@_change
def rename_flow(data: Data, flow: str, name: str) -> str:
    if not name or name in flows_of(data):
        raise mistake(f"there is already a flow {name!r}" if name else "a flow needs a name")
    flows = _named_flows(data, name)
    _replace_references(data, flow, name)
    rename_key(flows, flow, name)
    return f"{name}.from"


@_change
def correct(data: Data, at: Keys, is_key: bool, old: str, new: str, node: str | None = None) -> str | None:
    """Accepts a suggestion for one key or value."""
    with suppress(LookupError, TypeError):
        holder = _holder(data, at)
        if not is_key and holder[at[-1]] == old:
            holder[at[-1]] = new
            return node
        if is_key and old in holder and new not in holder:
            rename_key(holder, old, new)
            return node
    raise mistake(f"`{old}` is no longer there, or `{new}` is there already")


def _configure(data: Data, box: Box, settings: Data) -> None:
    value = shortest_form(box, settings)
    if box.role == "source":
        _put(_flow(data, box.flow), "from", value)
    else:
        _holder(data, box.value_at)[box.value_at[-1]] = value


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
        data["flows"][name] = flow  # a flow with nothing under its name is None until now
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
