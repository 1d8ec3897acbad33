import gc
import json

import pyarrow as pa
import pytest

from refold import PipelineError, RunError
from refold.planning.plan import make_plan
from refold.planning.pushdown import narrowed
from support.files import EXAMPLES
from support.pipelines import json_lines, pipeline_of

COUNT = 120_000  # enough for several chunks, a sample that is not everything, and the fast lane


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Only the last record has `late`. Line 100,001 is blank, and one `text` is no number."""
    records = [{"n": n, "text": "x" if n == 110_000 else str(n), "pad": "p" * 80} for n in range(COUNT)]
    records[-1]["late"] = True
    lines = list(map(json.dumps, records))
    lines.insert(100_000, "")
    path = tmp_path_factory.mktemp("many") / "in.jsonl"
    path.write_text("\n".join(lines))
    return path


def pipeline(source, steps, folder, more=""):
    return pipeline_of(f"from: {source}\nsteps: [{steps}]\nto: out.jsonl\n{more}", folder)


def test_order_is_kept_and_a_late_field_restarts_the_run(many, tmp_path):
    report = pipeline(many, "{drop: .pad}", tmp_path).run()
    records = json_lines(tmp_path / "out.jsonl")
    assert [record["n"] for record in records] == list(range(COUNT))
    assert (records[0]["late"], records[-1]["late"]) == (None, True)
    assert (report.read, report.written) == (COUNT, COUNT)


def test_a_path_is_unknown_only_after_a_full_scan(many, tmp_path):
    late = pipeline(many, "{filter: .late}", tmp_path)
    assert late.run().written == 1
    with pytest.raises(PipelineError, match="not in the sample"):
        late.preview()


@pytest.mark.parametrize("step", ["{rename: {.n: late}}", "{add: {late: 1}}"])
def test_a_late_field_is_never_overwritten(many, tmp_path, step):
    with pytest.raises(PipelineError, match="late"):
        pipeline(many, step + ", {field_selector: [.text]}", tmp_path).run()
    assert list(tmp_path.iterdir()) == []


def test_limit_gives_the_schema_of_a_full_scan(many, tmp_path):
    pipeline(many, "{limit: 1}", tmp_path).run()
    assert list(json_lines(tmp_path / "out.jsonl")[0]) == ["n", "text", "pad", "late"]


@pytest.mark.parametrize("before", ["", "{sort: -.n}, "])
def test_a_bad_record_fails_the_run_with_its_true_line_and_keeps_the_old_output(many, tmp_path, before):
    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(RunError, match=r'in.jsonl, line 110002: cast: .*"x"'):
        pipeline(many, before + "{name: cast, field_selector: {n: long(.text)}}", tmp_path).run()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "old")]


def test_the_counts_add_up_and_a_reject_is_whole(many, tmp_path):
    steps = "{filter: .n % 2 == 0}, {field_selector: {n: long(.text)}}"
    report = pipeline(many, steps, tmp_path, "rejects: bad.jsonl").run()
    assert (report.read, report.written, report.filtered, report.rejected) == (
        COUNT,
        COUNT // 2 - 1,
        COUNT // 2,
        1,
    )
    (reject,) = json_lines(tmp_path / "bad.jsonl")
    assert (reject["number"], reject["record"]) == (
        110_002,
        {"n": 110_000, "text": "x", "pad": "p" * 80, "late": None},
    )


def test_an_unreadable_line_is_rejected_as_text_and_old_rejects_are_replaced(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"a": 1}\n{"a": \n{"a": 3}\n')
    copy = pipeline("in.jsonl", "", tmp_path, "rejects: bad.jsonl")
    report = copy.run()
    (reject,) = json_lines(tmp_path / "bad.jsonl")
    assert (report.read, report.written, reject["number"], reject["record"].strip()) == (3, 2, 2, '{"a":')
    (tmp_path / "in.jsonl").write_text('{"a": 1}\n')
    copy.run()
    assert json_lines(tmp_path / "bad.jsonl") == []


def test_cancelling_writes_nothing(many, tmp_path):
    def cancel(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pipeline(many, "", tmp_path).run(on_progress=cancel)
    assert list(tmp_path.iterdir()) == []


def test_a_shared_source_is_read_once(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"a": 1, "b": 2}\n')
    text = """
    flows:
      a: {from: in.jsonl, steps: [field_selector: [.a]], to: [a.jsonl, a.csv]}
      b: {from: in.jsonl, steps: [field_selector: [.b]], to: b.jsonl}
    """
    assert pipeline_of(text, tmp_path).run().read == 1
    assert [(tmp_path / name).read_text().split() for name in ("a.jsonl", "a.csv", "b.jsonl")] == [
        ['{"a":1}'],
        ["a", "1"],
        ['{"b":2}'],
    ]


def test_only_the_needed_leaves_are_read(tmp_path):
    steps = """
        {rename: {.location: places}}, {filter: .id > 1}, {explode: .devices},
        {field_selector: {c: '.places[0].country', ip: .devices.ip}}"""
    graph = pipeline(EXAMPLES / "customers/customers.avro", steps, tmp_path).graph()
    read = narrowed(make_plan(graph)).schemas["main.from"]
    assert read.names == ["id", "location", "devices"]
    assert [read.field(name).type.value_type.names for name in read.names[1:]] == [["country"], ["ip"]]


def test_a_bad_record_among_many_small_files_names_its_own_file(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(70):
        (tmp_path / f"in/{number:02}.jsonl").write_text(
            f'{{"a": "{number}"}}\n{{"a": "{"x" if number == 41 else 0}"}}'
        )
    pipeline("in", "{update: {.a: long(.)}}", tmp_path, "rejects: bad.jsonl").run()
    (reject,) = json_lines(tmp_path / "bad.jsonl")
    assert (reject["file"], reject["number"]) == (str(tmp_path / "in/41.jsonl"), 2)
    assert [record["a"] for record in json_lines(tmp_path / "out.jsonl") if record["a"]] == list(range(1, 70))


@pytest.mark.parametrize("ending", ["avro", "jsonl", "parquet", "csv"])
def test_no_batch_waits_for_the_garbage_collector(many, tmp_path, ending):
    """A reference cycle would hold every batch until the next collection, so memory would not be flat."""
    pipeline_of(f"from: {many}\nsteps: [drop: [.late, .text]]\nto: copy.{ending}", tmp_path).run()
    gc.collect()
    gc.disable()
    try:
        before = pa.total_allocated_bytes()
        pipeline_of(f"from: copy.{ending}\nto: again.{ending}", tmp_path).run()
        held = pa.total_allocated_bytes() - before
    finally:
        gc.enable()
    assert held < 1 << 20
