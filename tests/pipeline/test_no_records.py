"""A source with no records shows no fields, and a pipeline that names some still runs."""

import pyarrow.parquet as pq
import pytest

from refold.errors import PipelineError
from support.pipelines import json_lines, pipeline_of

PEOPLE = '{"id":1,"name":"Ann"}\n'


@pytest.fixture
def run(tmp_path):
    def run_pipeline(text):
        report = pipeline_of(text, tmp_path).run()
        return json_lines(tmp_path / "out.jsonl") if (tmp_path / "out.jsonl").exists() else report

    (tmp_path / "day.jsonl").write_text("")
    (tmp_path / "people.jsonl").write_text(PEOPLE)
    return run_pipeline


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("in.jsonl", "", ""),
        ("in.jsonl", "\nnull\n", ""),
        ("in.json", "[]", ""),
        ("in.json", '{"items": []}', ", records: .items"),
        ("in.json", '[["id", "price"]]', ", header: true"),
        ("in.csv", "", ""),
    ],
)
def test_any_empty_file(name, text, options, run, tmp_path):
    (tmp_path / name).write_text(text)
    steps = "[{filter: .price > 1}, {field_selector: {id: .id, city: .address.city}}]"
    run(f"from: {{path: {name}{options}}}\nsteps: {steps}\nto: [out.csv, out.parquet]")
    assert (tmp_path / "out.csv").read_text().split() == ["id,city"]
    assert pq.read_table(tmp_path / "out.parquet").shape == (0, 2)


@pytest.mark.parametrize(
    "step",
    [
        'filter: \'.paid && ."unit price" * 2 > 1 && .name ^= "a"\'',
        "filter: '.lines{.qty > 1}[0].sku == \"a\"'",
        "filter: .paid",
        "add: {total: 'sum(.lines[*].qty)', day: date(.at), loud: upper(.name)}",
        "update: {..email: '\"hidden\"', .a.b: 1}",
        "drop: [.a, .b.c]",
        "rename: {.a: b}",
        "explode: .lines",
        "flatten: .address",
        "unpivot: '(.a | .b)'",
        "sort: [.a, .b]",
        "distinct: .a",
        "field_selector: [.a, .b.c]",
        "aggregate: {by: .a, fields: {total: sum(.b), last: max(.c)}}",
        "sql: select a, sum(b) as total from input group by a",
    ],
)
def test_steps_that_name_fields(step, run):
    assert run(f"from: day.jsonl\nsteps:\n  - {step}\nto: out.jsonl") == []


def test_a_preview(run, tmp_path):
    assert not pipeline_of("from: day.jsonl\nsteps: [{sort: .a}]\nto: out.jsonl", tmp_path).preview().after


def test_a_total_of_no_records(run):
    steps = "[{aggregate: {fields: {n: count(), most: max(.price)}}}]"
    assert run(f"from: day.jsonl\nsteps: {steps}\nto: out.jsonl") == [{"n": 0, "most": None}]


def two_flows(main, other, steps):
    flow = f"{{from: {main}.jsonl, steps: {steps}, to: out.jsonl}}"
    return f"flows:\n  other: {{from: {other}.jsonl}}\n  main: {flow}"


@pytest.mark.parametrize(
    ("main", "other", "how", "expected"),
    [
        ("people", "day", "left", [{"name": "Ann", "paid": None}]),
        ("people", "day", "inner", []),
        ("day", "people", "left", []),
    ],
)
def test_a_join(main, other, how, expected, run):
    join = f"{{join: {{with: other, how: {how}, match: .id, prefix: o_}}}}"
    paid = ".o_paid" if other == "day" else ".paid"
    steps = f"[{join}, {{field_selector: {{name: .name, paid: {paid}}}}}]"
    assert run(two_flows(main, other, steps)) == expected


def test_a_union(run):
    steps = "[{filter: .id > 0}, {union: other}, {field_selector: [.id, .name, .paid]}]"
    assert run(two_flows("day", "people", steps)) == [{"id": 1, "name": "Ann", "paid": None}]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[{union: other}, {filter: .names != null}]", r"did you mean \.name.*day\.jsonl has no records"),
        ("[{field_selector: [.a]}, {union: other}, {field_selector: [.a]}, {sort: .b}]", "no records"),
    ],
)
def test_other_mistakes_remain(steps, message, run):
    with pytest.raises(PipelineError, match=message):
        run(two_flows("day", "people", steps))


def test_records_without_fields_are_not_an_empty_source(run, tmp_path):
    (tmp_path / "day.jsonl").write_text("{}\n")
    with pytest.raises(PipelineError):
        run("from: day.jsonl\nsteps: [{sort: .a}]\nto: out.jsonl")


@pytest.mark.parametrize("steps", ["[]", "[{filter: .id > 0}]", "[{field_selector: [.id, .name]}]"])
@pytest.mark.parametrize(
    "target",
    [
        "path: all.csv",
        "path: all.avro",
        "path: all.parquet",
        "path: all.json",
        "path: all, format: parquet",
        "path: all, format: avro, partition_by: name",
    ],
)
@pytest.mark.parametrize("days", [("people", "day"), ("day", "people")])
def test_appending_adds_nothing(days, target, steps, run):
    for name in days:
        run(f"from: {name}.jsonl\nsteps: {steps}\nto: {{{target}, mode: append}}")
    assert run(f"from: {target.split()[1].rstrip(',')}\nto: out.jsonl") == [{"id": 1, "name": "Ann"}]


def test_empty_files_in_folders_with_keys(run, tmp_path):
    (tmp_path / "in/day=2024-01-01").mkdir(parents=True)
    (tmp_path / "in/day=2024-01-01/a.jsonl").touch()
    run("from: in\nsteps: [{filter: .price > 1}, {field_selector: [.id, .day]}]\nto: out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["id,day"]


@pytest.mark.parametrize(
    "steps",
    [
        ["update: {.: .payload}"],
        ["""update: {.: 'merge(.payload, record("message", .m))'}"""],
        ["""update: {.: 'merge(coalesce(.payload.after, .payload.before), record("op", .payload.op))'}"""],
        ["nest: {prefixes: [buyer]}", "add: {t: 'concat(.buyer.name, .buyer.city)'}"],
        ["update: {.: .data}", "update: {.: .object}"],
        ["explode: .items", """update: {.: 'merge(.items, record("order", .number))'}"""],
        ["""update: {.items: 'map(., merge(., record("n", position())))'}""", "add: {t: sum(.items.qty)}"],
    ],
)
def test_fields_that_steps_take_from_inside(steps, run, tmp_path):
    to = "to: {path: out.jsonl, mode: merge, key: .id, order: .seq}"
    (tmp_path / "out.jsonl").write_text('{"id":1,"seq":2}\n')
    listed = "".join(f"- {step}\n" for step in steps)
    assert run(f"from: day.jsonl\nsteps:\n{listed}{to}") == [{"id": 1, "seq": 2}]
