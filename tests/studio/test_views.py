"""Completion, layout and change marks."""

import json

import pyarrow as pa
import pytest

import refold
from refold.formats.memory import MemoryReader
from refold.studio.completion import complete
from refold.studio.draft import Choices, Draft
from refold.studio.fields import schema_fields
from refold.studio.layout import lay_out
from refold.studio.narrowing import Look, chosen, narrowed_fields, narrowed_table
from refold.studio.outline import Outline
from refold.studio.records import exact_records, paired_records
from refold.studio.samples import Samples
from refold.studio.statistics import field_statistics
from support.files import EXAMPLES


def table(*records):
    return MemoryReader.of_records(records).table


SCHEMA = table({"id": 1, "first name": "a", "lines": [{"sku": "x", "box": {"size": 1}}]}).schema
TOP = [".id", '."first name"', ".lines", ".lines.sku", ".lines.box", ".lines.box.size"]
IN_LINES = [".sku", ".box", ".box.size"]


@pytest.mark.parametrize(
    ("typed", "within", "replaces", "offered"),
    [
        ("", "", "", TOP),
        (".id > 1 && .", "", ".", TOP),
        (".fi", "", ".fi", ['."first name"']),
        ('."first n', "", '."first n', ['."first name"']),
        (".size", "", ".size", [".lines.box.size"]),
        (".lines[0].", "", ".", IN_LINES),
        (".lines[*]{.", "", ".", IN_LINES),
        ('.lines{.sku == "}" && .box.', "", ".", [".size"]),
        (".lines{.box.size > 1}.sk", "", ".sk", [".sku"]),
        (".lines{.sku == ^.i", "", ".i", [".id", *TOP[1:]]),
        ("upper(.lines.sk", "", ".sk", [".sku"]),
        ("trim(.", ".lines[*]", ".", IN_LINES),
        ("map(.lines{.box.size > 1}, .", "", ".", IN_LINES),
        ('map(sort_by(.lines, .sku, "descending"), concat(.sku, .', "", ".", IN_LINES),
        ("max_by(.lines, .sku).sk", "", ".sk", [".sku"]),
        ("map(.lines, $line -> map(.box, $line.sk", "", ".sk", [".sku"]),
        ("map(.lines, $line -> $li", "", "$li", ["$line"]),
        (".lines?.sk", "", ".sk", [".sku"]),
        ("sort_b", "", "sort_b", ["sort_by("]),
        ("uppe", "", "uppe", ["upper("]),
        (".id > $le", "", "$le", ["$least"]),
        ('.id == "a.', "", "", []),
        (".id > 2", "", "2", []),
        (".nothing.", "", ".", []),
    ],
)
def test_completion(typed, within, replaces, offered):
    found = complete(typed, SCHEMA, {"least": 1}, within)
    assert (found.replaces, [choice.text for choice in found.choices]) == (replaces, offered)


@pytest.mark.parametrize("example", ["flight_alerts", "nested_orders", "dataset_parameters"])
def test_boxes_are_the_nodes_of_the_graph_and_every_arrow_points_right(example):
    pipeline = refold.load(EXAMPLES / example / "pipeline.yaml")
    outline, nodes = Outline(pipeline.document.data), pipeline.graph().nodes
    places = lay_out(outline)
    assert {(a.start, a.end) for a in outline.arrows} == {(i, n.id) for n in nodes.values() for i in n.inputs}
    assert len(set(places.values())) == len(nodes)
    assert all(places[arrow.end][0] == places[arrow.start][0] + 1 for arrow in outline.arrows)


def test_a_cycle_still_has_a_layout():
    flows = {"a": {"from": {"flow": "b"}, "to": ["x.csv", "y.csv"]}, "b": {"from": {"flow": "a"}}}
    places = {"a.from": (0, 0), "a.to": (1, 0), "a.to.2": (1, 1), "b.from": (0, 2)}
    assert lay_out(Outline({"flows": flows})) == places


def marks(tree, path=""):
    found = {path: tree["mark"]} if "mark" in tree else {}
    for key, member in tree.get("members", ()):
        found |= marks(member, f"{path}.{key}")
    return found


def test_only_what_changed_is_marked():
    before = table({"id": 1, "n": "7", "old": True, "tags": ["a", "b", "c"], "at": {"x": 1, "y": 2}})
    after = table({"id": 1, "n": 7, "new": True, "tags": ["a", "c"], "at": {"x": 1, "y": 3}})
    (pair,) = paired_records(before, after, [0])
    changed = {".n": "changed", ".at.y": "changed"}
    assert marks(pair["before"]) == changed | {".old": "removed", ".tags.1": "removed"}
    assert marks(pair["after"]) == changed | {".new": "added"}


def test_records_that_were_left_out_stand_in_their_place():
    before = table(*({"id": number} for number in range(4)))
    pairs = paired_records(before, before.take([1, 1, 3]), [1, 1, 3])
    kept = [(pair["rows"]["before"] + 1, pair["after"] is not None) for pair in pairs]
    assert kept == [(1, False), (2, True), (2, True), (3, False), (4, True)]


def test_numbers_reach_the_page_as_exact_text():
    records = table({"big": 2**63 - 1})
    (pair,) = paired_records(records, records, [0])
    assert pair["after"]["members"] == [["big", {"kind": "number", "text": "9223372036854775807"}]]
    assert field_statistics(records)[".big"]["range"] == ["9223372036854775807"] * 2


def test_statistics_reach_fields_inside_arrays():
    found = field_statistics(pa.table({"lines": [[{"sku": "a"}, {"sku": None}], [{"sku": "a"}]]}))
    assert (found[".lines"]["isLength"], found[".lines"]["range"]) == (True, ["1", "2"])
    assert [found[".lines.sku"][key] for key in ("count", "nulls", "top")] == [3, 1, [["a", 2]]]


def test_completion_enters_unions():
    schema = table({"contact": {"phone": "1"}}, {"contact": "none"}).schema
    assert [choice.text for choice in complete(".contact.", schema, {}).choices] == [".phone"]


def test_a_search_narrows_records_inside_arrays_and_maps():
    kind = pa.map_(pa.string(), pa.list_(pa.struct({"sku": pa.string(), "size": pa.int64()})))
    records = pa.table(
        {"id": [1, 2], "by_day": pa.array([{"x": [{"sku": "a", "size": 1}, None]}, None], kind)}
    )
    fields = schema_fields(records.schema)
    paths, count = chosen(fields, Look(search="sku"), ())
    narrowed = exact_records(narrowed_table(records, narrowed_fields(fields, paths)))
    assert (count, narrowed) == (1, [{"by_day": {"x": [{"sku": "a"}, None]}}, {"by_day": None}])


def test_a_sample_of_many_chunks_keeps_each_bad_record_s_line(tmp_path):
    lines = [json.dumps({"n": "x" if row == 40 else "1", "pad": "p" * 20_000}) for row in range(60)]
    lines[10], lines[30] = "", "{broken"
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    text = "from: in.jsonl\nsteps:\n  - add: {m: long(.n)}\nto: out.jsonl\nrejects: bad.jsonl\n"
    draft = Draft(tmp_path / "p.yaml", text, Choices(), Samples(None), False, tmp_path)
    assert sorted(bad.number for bad in draft.preview("main.from", "main.1").bad_records) == [31, 41]
