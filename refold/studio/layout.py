"""Places the boxes on a grid: a row for each flow and further destination, and every arrow pointing right."""

from graphlib import CycleError, TopologicalSorter

from refold.studio.outline import Arrow, Outline


def lay_out(outline: Outline) -> dict[str, tuple[int, int]]:
    """The column and row of each box."""
    try:
        columns = _columns(outline, outline.arrows)
    except CycleError:  # the plan reports it
        columns = _columns(outline, [arrow for arrow in outline.arrows if arrow.kind == "own"])
    places, row = {}, -1
    for box in outline.boxes.values():
        row += box.role == "source" or (box.role == "destination" and not box.id.endswith(".to"))
        places[box.id] = (columns[box.id], row)
    return places


def _columns(outline: Outline, arrows: list[Arrow]) -> dict[str, int]:
    inputs: dict[str, list[str]] = {node: [] for node in outline.boxes}
    readers: dict[str, list[str]] = {node: [] for node in outline.boxes}
    for arrow in arrows:
        inputs[arrow.end].append(arrow.start)
        readers[arrow.start].append(arrow.end)
    order = list(TopologicalSorter(inputs).static_order())
    columns: dict[str, int] = {}
    for node in order:
        columns[node] = max((columns[start] + 1 for start in inputs[node]), default=0)
    # Then each box moves up to its first reader, so that a lookup flow ends just before its join.
    for node in reversed(order):
        columns[node] = min((columns[end] - 1 for end in readers[node]), default=columns[node])
    return columns
