"""Works out what the outputs need of each source, so that readers skip the rest."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache

import pyarrow as pa
from msgspec.structs import replace

from avpath.arrow.needs import EVERYTHING, NOTHING, Needs
from avpath.arrow.room import NoRoomError, bounded
from avpath.errors import BadValuesError, PathError
from refold.errors import RunError
from refold.planning.graph import Node, RoutedNode
from refold.planning.plan import Plan
from refold.plugins.format import Screen
from refold.plugins.processor import Rows, RowStep, WholeStep


def narrowed(plan: Plan, taps: Collection[str] = ()) -> Plan:
    """The plan bound to only the fields that its destinations, and the nodes in `taps`, depend on."""
    nodes = plan.graph.nodes
    kept = [*taps, *(node.id for node in plan.graph.targets)]
    needs = {**dict.fromkeys(nodes, NOTHING), **dict.fromkeys(kept, EVERYTHING)}
    for node in reversed(nodes.values()):
        for input_id, wanted in _needs_of_inputs(plan, node, needs[node.id]):
            needs[input_id] = EVERYTHING if () in wanted | needs[input_id] else wanted | needs[input_id]
    if all(needs[node_id] == EVERYTHING for node_id in plan.sources):
        return plan
    narrow = Plan(
        plan.graph, plan.sources, {node_id: needs[node_id] for node_id in plan.sources}, plan.survey
    )
    # A plugin that understates its needs must cost speed, not correctness.
    if narrow.mistakes or not all(narrow.schemas[name].equals(plan.schemas[name], True) for name in kept):
        return plan
    return narrow


def screen_of(plan: Plan, source_id: str) -> Screen | None:
    """The filter that all the source's records go to, if it tests only their fields and drops the rest."""
    inferred = plan.sources[source_id].inferred
    if len(plan.consumers[source_id]) != 1 or not inferred.final:  # any record may widen a sample's schema
        return None
    ((node, _),) = plan.consumers[source_id]
    step = plan.steps.get(node.id)
    if not (isinstance(step, RowStep) and step.only_filters):
        return None
    is_routed = any(isinstance(after, RoutedNode) for after, _ in plan.consumers[node.id])
    if is_routed or plan.context_used.get(source_id) or plan.graph.parameters.per_file:
        return None
    needs = step.needs(NOTHING)

    @cache
    def bound() -> RowStep | WholeStep | None:
        graph = replace(plan.graph, nodes={name: plan.graph.nodes[name] for name in (source_id, node.id)})
        return Plan(graph, plan.sources, {source_id: needs}, plan.survey).steps.get(node.id)

    def keeps_any(batch: pa.RecordBatch) -> bool:
        # A failure is met again when the records are read whole, which can say where or cut the batch.
        with suppress(BadValuesError, NoRoomError, PathError, RunError), bounded(1):
            if isinstance(alone := bound(), RowStep) and isinstance(kept := alone.apply(batch), Rows):
                return bool(len(kept.taken))
        return True

    return Screen(inferred, plan.needs[source_id], needs, keeps_any)


def _needs_of_inputs(plan: Plan, node: Node, needs: Needs) -> list[tuple[str, Needs]]:
    if isinstance(node, RoutedNode):
        return [(plan.graph.nodes[node.inputs[0]].inputs[0], needs)]
    if (step := plan.steps.get(node.id)) is None:
        return [(input_id, needs) for input_id in node.inputs]
    row_steps = step.prepare if isinstance(step, WholeStep) else [step]
    # A rejected record is kept whole.
    return [
        (input_id, EVERYTHING if row_step.can_reject and plan.graph.rejects else row_step.needs(needs))
        for input_id, row_step in zip(node.inputs, row_steps, strict=True)
    ]
