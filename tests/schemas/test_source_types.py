import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from refold.errors import PipelineError, RunError
from refold.execution import job
from refold.formats.json.inference import SAMPLE_BYTES
from support.pipelines import json_lines, pipeline_of


@pytest.fixture(params=["library", "kernels"])
def run(request, tmp_path, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr(job, "FAST_LANE_BYTES", 0)

    def run(name, text, types, steps="[]", rejects=True):
        if text is not None:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        source = f"from: {{path: {name}, types: {types}}}\nsteps: {steps}\nto: out.parquet\n"
        pipeline_of(source + "rejects: bad.jsonl" * rejects, tmp_path).run()
        return pq.read_table(tmp_path / "out.parquet").to_pylist()

    return run


def test_json_numbers_are_converted_from_their_text(run):
    text = '{"v": 1.10, "n": 1}\n{"v": "01", "n": 2}\n{"v": -0}\n{"v": 1E+3}\n{"v": true}\n{"v": null}\n'
    records = run("in.jsonl", text, "{.v: string}")
    assert [record["v"] for record in records] == ["1.10", "01", "-0", "1E+3", "true", None]
    assert records[0]["n"] == 1


def test_fields_inside_arrays_and_a_value_that_does_not_fit(run, tmp_path):
    text = (
        '{"id": 1, "lines": [{"price": 1.10, "n": 1}, {"price": "2"}]}\n\n'
        '{"id": 2, "lines": [{"price": 1.005}]}\n{"id": 3, "lines": [{"price": {"a": 1}}]}\n{"id": 4}\n'
    )
    records = run("in.jsonl", text, '{".lines[*].price": "decimal(9, 2)"}')
    lines = [{"price": Decimal("1.10"), "n": 1}, {"price": Decimal("2.00"), "n": None}]
    assert records == [{"id": 1, "lines": lines}, {"id": 4, "lines": None}]
    bad = json_lines(tmp_path / "bad.jsonl")
    assert [each["number"] for each in bad] == [3, 4]
    assert bad[0]["reason"] == '.lines[*].price: "1.005" does not fit decimal(9, 2)'


@pytest.mark.parametrize(("name", "text"), [("in.jsonl", '{"id": 1}'), ("in.csv", "id\n1\n")])
@pytest.mark.parametrize("rejects", [False, True])
def test_a_field_exists_though_no_record_has_it(run, name, text, rejects):
    steps = "[field_selector: {id: .id, code: .coupon.code, day: .day}]"
    records = run(name, text, "{.coupon.code: string, .day: date}", steps, rejects)
    assert records == [{"id": 1, "code": None, "day": None}]


def test_a_field_that_first_comes_after_the_sample(run):
    text = '{"id": 1, "a": {"b": 1}}\n' * 30_000 + '{"id": 2, "a": {"zip": 1.50}}\n'
    records = run(
        "in.jsonl", text, "{.a.zip: string}", "[filter: .id == 2, field_selector: {z: .a.zip}]", False
    )
    assert records == [{"z": "1.50"}]


def test_an_empty_source_keeps_its_other_fields_open(run, tmp_path):
    assert run("in.jsonl", "", "{.day: date}", "[field_selector: {d: .day, i: .id}]") == []
    assert pq.read_schema(tmp_path / "out.parquet").field("d").type == pa.date32()


def test_csv_cells(run, tmp_path):
    text = "zip;price;n\n1234;1,50;1\n01234;x;2\n12;2,25;3\n"
    records = run("in.csv", text, '{.zip: string, .price: "decimal(4, 2)"}')
    assert records == [
        {"zip": "1234", "price": Decimal("1.50"), "n": 1},
        {"zip": "12", "price": Decimal("2.25"), "n": 3},
    ]
    assert [(bad["number"], bad["record"]) for bad in json_lines(tmp_path / "bad.jsonl")] == [
        (3, "01234;x;2")
    ]


def test_a_typed_format_is_converted_and_checked_even_where_unused(run, tmp_path):
    homes = [{"zip": 1, "since": "2020-01-02"}, {"zip": 2, "since": "soon"}]
    pq.write_table(pa.table({"id": [1, 2], "home": homes}), tmp_path / "in.parquet")
    types = "{.home.zip: string, .home.since: date, .home.new: long}"
    home = {"zip": "1", "since": dt.date(2020, 1, 2), "new": None}
    assert run("in.parquet", None, types) == [{"id": 1, "home": home}]
    with pytest.raises(RunError, match=r'record 2: .home.since: "soon" does not fit date'):
        run("in.parquet", None, types, "[field_selector: {id: .id}]", rejects=False)
    assert run("in.parquet", None, "{.home.new: long}", "[field_selector: {n: .home.new}]", False)[0] == {
        "n": None
    }


def test_lone_items_objects_and_whole_types(run):
    text = '{"a": {"p": 1.0}, "o": {"x": 1.0}, "t": [1, "b"]}\n{"a": [{"p": 2.50}], "o": {"y": 2}}\n'
    types = '{".a[*].p": string, ".o.*": string, .t: "array<string>"}'
    records = run("in.jsonl", text, types, "[field_selector: {p: .a.p, o: .o, t: .t}]")
    assert records[0] == {"p": ["1.0"], "o": {"x": "1.0", "y": None}, "t": ["1", "b"]}
    assert records[1]["p"] == ["2.50"]


@pytest.mark.parametrize("others", [[], [["b", 2], None, []]])
def test_a_lone_item_fits_a_declared_array(run, others):
    text = '{"l": 1.10}\n{"l": "a"}\n' + "".join(json.dumps({"l": each}) + "\n" for each in others)
    found = [record["l"] for record in run("in.jsonl", text, "{.l: [string]}")]
    assert found == [["1.10"], ["a"], *([["b", "2"], None, []] if others else [])]


def test_lone_items_fit_at_any_depth(run):
    text = '{"o": {"l": {"t": 1}}}\n{"o": {"l": [{"t": [2, 3]}, {"t": 4}]}}\n'
    assert run("in.jsonl", text, "{.o: {l: [{t: [int]}]}}") == [
        {"o": {"l": [{"t": [1]}]}},
        {"o": {"l": [{"t": [2, 3]}, {"t": [4]}]}},
    ]


def test_a_lone_item_after_the_sample_fits(run):
    line = '{"l": ["a"], "pad": "%s"}\n' % ("x" * 1000)
    many = line * (2 * SAMPLE_BYTES // len(line))
    assert (
        sum(each["l"] == ["b"] for each in run("in.jsonl", many + '{"l": "b"}\n' + many, "{.l: [string]}"))
        == 1
    )


def test_a_folder_key(run):
    assert run("n=7/in.jsonl", '{"v": 1.0}', "{.n: string, .v: string}") == [{"v": "1.0", "n": "7"}]


def test_a_declared_string_is_text(run):
    text = '{"v": "10"}\n{"v": "9"}\n'
    assert run("in.jsonl", text, "{.v: string}", "[sort: .v]") == [{"v": "10"}, {"v": "9"}]


def test_inline_records(tmp_path):
    text = "from: {inline: [{v: 1.10, d: 2020-01-02}], types: {.v: string, .d: date}}\nto: out.parquet"
    pipeline_of(text, tmp_path).run()
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"v": "1.10", "d": dt.date(2020, 1, 2)}]


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("{zip: string}", r"did you mean .zip\?"),
        ("{.zip: strng}", "did you mean string"),
        ('{".a[0]": long}', "not the path of a field"),
        ("{.id.x: long}", ".id is long, which has no named fields"),
        ("{.a: long, .a.b: long}", ".a already gives this a type"),
    ],
)
def test_mistakes(run, types, message):
    with pytest.raises(PipelineError, match=message):
        run("in.jsonl", '{"id": 1}', types)


@pytest.mark.parametrize("count", [1, 2])
def test_a_field_of_the_records_inside_one_object_suggests_records(run, count):
    with pytest.raises(PipelineError) as raised:
        run("in.json", '{"page": 1, "data": [{"id": 1}]}\n' * count, "{}", "[filter: .id > 0]")
    assert ("`records: .data`" in str(raised.value)) == (count == 1)


@pytest.mark.parametrize("other", ["", '{"t": ["a", 2], "c": [{"p": 2, "r": 1}]}\n'])
def test_a_path_through_elements_declares_the_array(run, other):
    text, steps = '{"t": "abc", "c": {"p": 1, "q": 2}}\n{"c": {}}\n', "[add: {n: length(.t) + length(.c)}]"
    first, empty, *_ = run("in.jsonl", text + other, "{.t[*]: string, .c[*].p: string}", steps)
    assert (first["t"], first["n"], empty["c"]) == (["abc"], 2, [])
    assert [(item["p"], item["q"]) for item in first["c"]] == [("1", 2)]
