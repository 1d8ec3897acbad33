import gzip
import json
import random
from collections import defaultdict
from xml.sax.saxutils import escape

import pytest

from refold.errors import RunError
from refold.formats import endings
from refold.formats.xml import elements, reader
from refold.plugins.format_conformance import FormatConformance
from support.pipelines import json_lines, pipeline_of

XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


class TestXml(FormatConformance):
    format = endings.XML

    def content(self, batch, fast=False):
        def element(record):
            fields = (f"<{k}>{escape(str(v))}</{k}>" for k, v in record.items() if v is not None)
            return f"<row>{''.join(fields)}</row>"

        return f'<?xml version="1.0"?><rows>{"".join(map(element, batch.to_pylist()))}</rows>'.encode()


@pytest.fixture
def read(tmp_path):
    def run(text, more="", name="in.xml", top=""):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        pipeline_of(f"from: {{path: {name}, {more}}}\nto: out.json\n{top}", tmp_path).run()
        return json.loads((tmp_path / "out.json").read_text())

    return run


@pytest.mark.parametrize(
    ("rows", "records"),
    [
        ('<r id="1"><zip>007</zip><n>1.5</n></r>', [{"id": 1, "zip": "007", "n": 1.5}]),
        ("<r><t>a</t></r><r><t>b</t><t>c</t></r><r/>", [{"t": ["a"]}, {"t": ["b", "c"]}, {"t": []}]),
        (
            '<r><p>1</p></r><r><p c="E">2</p></r>',
            [{"p": {"text": 1, "c": None}}, {"p": {"text": 2, "c": "E"}}],
        ),
        ("<r><p>\n</p></r><r><p>\n<q>1</q>\n</p></r>", [{"p": {"q": None}}, {"p": {"q": 1}}]),
        ('<r id="1"><id>2</id></r>', [{"attribute_id": 1, "id": 2}]),
        ('<r xmlns="u" xmlns:a="v"><a:x>1</a:x><l>2</l><a:l>3</a:l></r>', [{"x": 1, "l": 2, "a_l": 3}]),
        ('<r><a:x xmlns:a="u">1</a:x></r><r><b:x xmlns:b="u">2</b:x></r>', [{"x": 1}, {"x": 2}]),
        (f'<r {XSI}><a xsi:nil="true"/><b/></r>', [{"a": None, "b": ""}]),
        ("<r><n/></r><r><n>1</n></r>", [{"n": None}, {"n": 1}]),
        ("<r><p>a <b>b</b> c</p></r>", [{"p": {"b": "b", "text": "a b c"}}]),
        ("<r><a> &lt;&#233;<!-- x --><![CDATA[&]]></a></r>", [{"a": " <é&"}]),
        ("<r><a>1</a><b>2</b><a>3</a></r><r><b>4</b></r>", [{"a": [1, 3], "b": 2}, {"a": [], "b": 4}]),
        ("<r><p><b>b</b> c</p></r>", [{"p": {"b": "b", "text": "b c"}}]),
        ("<r><p>\n<b>b</b>\n</p> c</r>", [{"p": {"b": "b"}, "text": "\nb\n c"}]),
        ('<r><p a="1"> </p></r>', [{"p": {"a": 1}}]),
        ("<r>a<text>b</text></r>", [{"text": "b", "own_text": "ab"}]),
        ("<r/><r><p><q>1</q></p></r><r><p/></r>", [{"p": None}, {"p": {"q": 1}}, {"p": {"q": None}}]),
        (f'<r {XSI}><a>x</a><a xsi:nil="1"/><a xsi:nil="false"/></r>', [{"a": ["x", None, ""]}]),
        (f'<r {XSI}><a xsi:nil="true">x</a><b xsi:nil="true" c="1"/></r>', [{"a": "x", "b": {"c": 1}}]),
        (f'<r {XSI}><p xsi:nil="true"/></r><r><p><q>1</q></p></r>', [{"p": None}, {"p": {"q": 1}}]),
        ("<r>1</r><r>2</r>", [{"text": 1}, {"text": 2}]),
    ],
)
def test_elements_become_fields(read, rows, records):
    assert read(f"<rows>{rows}</rows>") == records


def test_fields_are_in_the_order_in_which_they_first_come(read):
    records = read('<rows><r><z>1</z>t</r><r y="2"><x>3</x><z>4</z></r><r w="5"/></rows>')
    assert list(records[0]) == ["z", "text", "y", "x", "w"]


def random_element(chance, tag, depth=0):
    """Its XML, and its parts by name. Every text is another, so one that goes astray shows."""

    def word():
        return f"w{chance.getrandbits(40)}"

    parts = defaultdict(list, {name: [{"text": [word()]}] for name in "ij" if chance.random() < 0.2})
    attributes = "".join(f' {name}="{value["text"][0]}"' for name, (value,) in parts.items())
    inside = ""
    for name in chance.choices("abc", k=chance.choice([0, 1, 4]) if depth < 3 else 0):
        if chance.random() < 0.1:
            inside += f'<{name} xsi:nil="true"/>'
            continue
        text, child = random_element(chance, name, depth + 1)
        inside += text + chance.choice(["", "\n "])
        parts[name].append(child)
    if not inside and chance.random() < 0.8:
        parts["text"].append(inside := word())
    return f"<{tag}{attributes}>{inside}</{tag}>", parts


def parts_of(value):
    """The same for a value that was read, whether or not other records made it an array or a record."""
    if isinstance(value, str):
        return {"text": [value]} if value else {}
    listed = {name: each if isinstance(each, list) else [each] for name, each in value.items()}
    parts = {
        name: [item if name == "text" else parts_of(item) for item in items if item is not None]
        for name, items in listed.items()
    }
    return {name: items for name, items in parts.items() if items}


@pytest.mark.parametrize("seed", range(6))
def test_every_value_stays_with_its_element_however_the_file_is_cut(read, monkeypatch, seed):
    chance = random.Random(seed)
    texts, expected = zip(*(random_element(chance, "r") for _ in range(chance.choice([3, 40]))), strict=True)
    text = f"<rows {XSI}>{''.join(texts)}</rows>"
    records = read(text)
    assert list(map(parts_of, records)) == list(expected)
    monkeypatch.setattr(elements, "_BLOCK_BYTES", 97)
    monkeypatch.setattr(reader, "_CHUNK_RECORDS", 7)
    assert read(text) == records
    name = chance.choice(list(records[0]))
    alone = read(text, top=f"steps: [field_selector: [.{name}]]")
    assert alone == [{name: record[name]} for record in records]


def test_records_are_found_by_their_path(read):
    text = "<shop><about><b><n>0</n></b></about><s><b><n>1</n></b></s><s><b><n>2</n></b></s></shop>"
    assert read(text, "records: .shop.s.b") == read(text, "records: .s.b") == [{"n": 1}, {"n": 2}]
    assert len(read(text, "records: .shop")) == 1
    with pytest.raises(RunError, match=r"set `records`: to \.shop\.s or \.shop\.about"):
        read(text)
    with pytest.raises(RunError, match=r"did you mean \.about"):
        read(text, "records: .shop.abut")


@pytest.mark.parametrize(
    "more",
    ["arrays: t, types: {.t: array<string>}", "types: {'.t[*]': string}", "schema: {t: array<string>}"],
)
def test_one_child_can_be_declared_an_array(read, more):
    assert read("<rows><r><t>1</t></r></rows>", more) == [{"t": ["1"]}]


def test_a_record_that_does_not_fit_the_schema_is_bad(read, tmp_path):
    rows = "<r><n>1</n></r><r><n>x</n></r><r><n>1</n><n>2</n></r><r m='1'/><r><n><o/></n></r>"
    assert read(f"<rows xmlns='u'>{rows}</rows>", "schema: {n: long}", top="rejects: bad.jsonl") == [{"n": 1}]
    bad = (tmp_path / "bad.jsonl").read_text()
    assert all(cause in bad for cause in ("not fit long", "comes 2 times", ".m is not in", "has attributes"))


def test_a_fault_deep_inside_is_laid_to_its_own_record(read, tmp_path):
    good = "<r><l><n>1</n></l><l><n>2</n></l></r>"
    faults = ["<l><n>3</n></l><l><n>x</n></l>", "<l/><l><n>4</n><n>5</n></l>", "<l/><l/><l m='6'/>"]
    rows = "".join(f"{good}<r/><r>{fault}</r>" for fault in faults)
    records = read(f"<rows>{rows}</rows>", "schema: {l: [{n: long}]}", top="rejects: bad.jsonl")
    assert records == [{"l": [{"n": 1}, {"n": 2}]}, {"l": []}] * 3
    assert [(bad["number"], bad["reason"]) for bad in json_lines(tmp_path / "bad.jsonl")] == [
        (3, '.l[*].n: "x" does not fit long'),
        (6, ".l[*].n comes 2 times, but is not an array"),
        (9, "the field .l[*].m is not in the schema"),
    ]


def test_what_comes_late_in_a_large_file_counts(read):
    rows = (
        "<other><a/></other>" * 5000 + "<r><n>1</n><pad>........</pad></r>" * 9000 + "<r><n>1</n><n>x</n></r>"
    )
    records = read(gzip.compress(f"<rows>{rows}</rows>".encode()), "records: .r", "in.xml.gz")
    assert [record["n"] for record in records] == [["1"]] * 9000 + [["1", "x"]]


@pytest.mark.parametrize(("declared", "more"), [("ISO-8859-1", ""), ("UTF-16", ""), ("GBK", "encoding: gbk")])
def test_the_declared_encoding_is_used(read, declared, more):
    text = f'<?xml version="1.0" encoding="{declared}"?><rows><r a="é"/></rows>'
    assert read(text.encode(declared), more) == [{"a": "é"}]


@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE a [<!ENTITY e "text">]><a><r>&e;</r></a>',
        '<!DOCTYPE a [<!ENTITY e SYSTEM "beside.txt">]><a><r>&e;</r></a>',
        '<!DOCTYPE a SYSTEM "a.dtd"><a><r>&e;</r></a>',
        '<!DOCTYPE a SYSTEM "a.dtd"><a><r b="x&e;"/></a>',
    ],
)
def test_an_entity_is_refused(read, text):
    with pytest.raises(RunError, match="line 1: it has the entity 'e'"):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("<a><r/>\n<r>", "line 2: not valid XML"), ("<a>" * 5000 + "</a>" * 5000, "nested more than")],
    ids=["cut", "deep"],
)
def test_damage_is_an_error(read, text, cause):
    with pytest.raises(RunError, match=cause):
        read(text)
