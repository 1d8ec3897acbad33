import json

import pyarrow as pa
import pytest

import avpath
from avpath import types
from avpath.arrow.avro_schema import to_arrow
from avpath.values import from_records, to_records
from refold import PipelineError, RunError
from support import naive_avpath
from support.avro_files import array, record
from support.pipelines import json_lines, pipeline_of, run_steps, run_steps_to_table

CONTACTS = [
    {"c": [{"email": "a", "age": 1}, {"email": "b", "age": 2}]},
    {"c": {"email": "c", "fax": "f"}},
    {"c": []},
    {"c": None},
]
TAGS = [{"t": ["a", "bb"]}, {"t": "ccc"}, {"t": []}, {"t": None}]
PHP = [{"m": {"colour": "red"}}, {"m": []}]
LONE = [{"c": {"email": "c"}, "t": "a"}]


def column(records, step):
    return [next(iter(each.values())) for each in run_steps(records, f"- {step}")]


def with_objects(records, **values):
    """A table in which these fields are JSON objects held as maps."""
    maps = (types.as_object(pa.field(name, pa.map_(pa.string(), kind))) for name, kind in values.items())
    schema = pa.schema([("email", pa.string()), *maps])
    return pa.Table.from_batches([from_records(records, schema)])


@pytest.mark.parametrize(
    ("records", "path", "expected"),
    [
        (CONTACTS, ".c.email", [["a", "b"], ["c"], [], []]),
        (CONTACTS, ".c[*].age", [[1, 2], [None], [], []]),
        (CONTACTS, ".c[0].fax", [None, "f", None, None]),
        (CONTACTS, ".c[1].email", ["b", None, None, None]),
        (CONTACTS, ".c[-1:].email", [["b"], ["c"], [], []]),
        (CONTACTS, '.c{.fax == "f" || .age > 1}.email', [["b"], ["c"], [], []]),
        (CONTACTS, "count(.c)", [2, 1, 0, None]),
        (TAGS, "length(.t)", [2, 1, 0, None]),
        (TAGS, '.t != "a"', [True, True, False, False]),
        ([{"o": TAGS}], "flatten(.o.t)", [["a", "bb", "ccc"]]),
        ([{"n": [1, 2]}, {"n": 0.5}], "sum(.n)", [3, 0.5]),
        ([{"z": [{"zip": "a"}]}, {"z": {"zip": 1}}], ".z.zip", [["a"], [1]]),
        ([{"t": ["a"]}, {"t": 5}], ".t[*]", [["a"], []]),
        (PHP, ".m.colour", ["red", None]),
        ([{"c": PHP}, {"c": PHP[0]}], ".c[0].m.colour", ["red", "red"]),
        ([{"c": PHP[:1]}, {"c": PHP[1]}], ".c[0].m.colour", ["red", None]),
        (PHP, ".m[*].colour", [["red"], []]),
        (LONE, ".c{true}.email", [["c"]]),
        (CONTACTS, ".c{true}[0].email", ["a", "c", None, None]),
    ],
)
def test_selects(records, path, expected):
    assert column(records, f"field_selector: {{value: '{path}'}}") == expected


@pytest.mark.parametrize(
    ("records", "step", "expected"),
    [
        (TAGS, "update: {'.t[*]': upper(.)}", [["A", "BB"], "CCC", [], None]),
        (TAGS, "update: {'.t[*]': length(.)}", [[1, 2], 3, [], None]),
        (TAGS, "update: {'.t[0]': 'null'}", [[None, "bb"], None, [], None]),
        (TAGS, "update: {'.t[1]': upper(.)}", [["a", "BB"], "ccc", [], None]),
        (TAGS, "drop: '.t[0]'", [["bb"], [], [], None]),
        (TAGS, "explode: .t", ["a", "bb", "ccc", None, None]),
        (CONTACTS[:2], "field_selector: [{.c.email: e}]", [[{"e": "a"}, {"e": "b"}], {"e": "c"}]),
        (CONTACTS[:2], "drop: [.c.email, .c.age]", [[{}, {}], {"fax": "f"}]),
        (PHP, "update: {.m.colour: upper(.)}", [{"colour": "RED"}, []]),
        (PHP, "add: {m.n: '1'}", [{"colour": "red", "n": 1}, {"colour": None, "n": 1}]),
        (PHP, "flatten: .", ["red", None]),
        ([{"t": "a"}], "update: {.t: '.{true}'}\n- explode: .t", ["a"]),
        ([{"t": "a,b"}], "update: {.t: 'split(., \",\")'}\n- explode: .t", ["a", "b"]),
        ([{"c": {"sku": "a", "n": 1}}], "update: {.c: 'array(length(.[*]), length(keys(.)))'}", [[1, 2]]),
        ([{"m": {"a": 1}}], "update: {.m: entries(.)}\n- explode: .m", [{"key": "a", "value": 1}]),
        (TAGS[:1], "update: {.t: '.{true}'}\n- explode: .t", ["a", "bb"]),
        ([{"t": ["a"]}, {"t": 5}], "update: {.t: string(.), '.t[*]': length(.)}", [[1], 1]),
    ],
)
def test_changes_keep_the_shape(records, step, expected):
    assert column(records, step) == expected


@pytest.mark.parametrize(
    ("records", "step", "words"),
    [
        (LONE, "update: {'.t[*]': sha256(.)}", "is not an array"),
        ([{"c": {"n": 1, "items": [2]}}], "explode: .c", "only an array"),
        (LONE, "explode: .c", "makes an array of the items.*entries"),
        (LONE, "explode: .t", "to cut the text into items"),
        (LONE, "add: {n: 'join(.t, \",\")'}", "write {true} after its path"),
        ([{"c": {"sku": "a", "n": 1}}], "add: {n: length(.c)}", r"length\(.c\[\*\]\) to count items"),
        (TAGS[:1], "add: {n: any(.t == 1)}", "give the items and the condition apart"),
        (TAGS[:1], "add: {n: .t // 1}", "write coalesce"),
        (LONE, "add: {n: '.c[.t]'}", "write get"),
        (TAGS[:1], "update: {.t[*]{. != 1}: upper(.)}", "around a path that has brackets"),
        ([{"email": "a", "user.email": "b"}], "update: {..email: mask(.)}", "flat spelling"),
        ([{"o": {"users[0].email": "b"}}], "drop: ..email?", "flat spelling"),
        ([{"user": {"email": "a"}}, {"user.email": "b"}], "drop: .user.email", "flat spelling"),
        ([{"user": {"email": "a"}, "user.email": "b"}], "drop: .user", "flat spelling"),
        ([{"user": {"email": "a"}, "user.email": "b"}], "update: {.user.*: mask(.)}", "flat spelling"),
        ([{"user.0.email": "b"}], "update: {'.user?[*].email': mask(.)}", "flat spelling"),
        ([{"o": LONE * 2}], "update: {'.o[*].c[0].email': sha256(.)}", "count across"),
        ([{"o": LONE * 2}], "drop: '.o[*].c[1:].email'", "count across"),
        ([{"t": ["a"]}, {"t": 5}], "update: {'.t[*]': sha256(.)}", "lone long"),
        ([{"t": ["a"]}, {"t": 5}], "explode: .t", "only an array"),
        (CONTACTS, "update: {'.c[*].emial': sha256(.)}", "did you mean .email"),
        (LONE, "field_selector: [{.c.*: lower(.)}]", "is an expression"),
    ],
)
def test_refuses_what_would_miss_values(records, step, words):
    with pytest.raises(PipelineError, match=words):
        run_steps(records, f"- {step}")


@pytest.mark.parametrize("path", ["..id?", ".c..id?", ".c.*.id?"])
def test_a_path_that_finds_nothing_keeps_nothing(path):
    records = [{"k": 1, "t": "x", "c": {"secret": "x", "o": {"z": 1}}}]
    assert run_steps(records, f"- field_selector: [.k, '{path}']") == [{"k": 1}]


@pytest.mark.parametrize("name", ["price (.5 off)", "size(cm)", "Total (incl. VAT)"])
def test_a_name_may_have_brackets(name):
    assert list(run_steps(LONE, f"- rename: {{.t: '{name}'}}")[0]) == ["c", name]


FORM = {"email": "a", "answers": {"q": "y", "email": "b"}, "votes": {"u": 1}, "users": {"u": {"email": "c"}}}
KINDS = {"answers": pa.string(), "votes": pa.int64(), "users": pa.struct([("email", pa.string())])}


@pytest.mark.parametrize(
    ("step", "changes"),
    [
        ("update: {..email: upper(.)}", ["A", {"q": "y", "email": "B"}, {"u": 1}, {"u": {"email": "C"}}]),
        ("update: {.*.email: '\"x\"'}", ["a", {"q": "y", "email": "x"}, {"u": 1}, {"u": {"email": "c"}}]),
        ("drop: ..email", [{"q": "y"}, {"u": 1}, {"u": {}}]),
        ("rename: {..email: e}", ["a", {"q": "y", "e": "b"}, {"u": 1}, {"u": {"e": "c"}}]),
        ("add: {.votes.of: ^.email}", ["a", FORM["answers"], {"u": 1, "of": "a"}, FORM["users"]]),
        ("field_selector: [.answers.email]", [{"email": "b"}]),
        ("field_selector: {found: ..email}", [["a", "b", "c"]]),
    ],
)
def test_names_reach_the_keys_of_objects(step, changes):
    assert list(run_steps(with_objects([FORM], **KINDS), f"- {step}")[0].values()) == changes


@pytest.mark.parametrize("step", ["update: {..email: upper(.)}", "field_selector: {found: ..email}"])
def test_a_key_whose_value_does_not_suit_is_a_bad_record(step):
    with pytest.raises(RunError, match=r"\.votes\.email \(long\)"):
        run_steps(with_objects([FORM, FORM | {"votes": {"email": 1}}], **KINDS), f"- {step}")


def test_the_naive_evaluator_finds_the_same_keys():
    table = with_objects([FORM], **KINDS)
    found = naive_avpath.evaluate("..email", table.to_pylist()[0], table.schema)
    assert [found] == avpath.compile("..email", table.schema).select(table).to_pylist() == [["a", "b", "c"]]


@pytest.mark.parametrize("beside", [pa.list_(pa.struct([("secret", pa.string())])), pa.string()])
def test_keeping_one_key_lets_nothing_else_through(beside):
    lone = types.as_object(pa.field("map", pa.map_(pa.string(), pa.string())))
    schema = pa.schema([types.union_field("c", [pa.field("other", beside), lone])])
    with pytest.raises(PipelineError):
        run_steps(schema.empty_table(), "- field_selector: [.c.email]")


def test_a_key_that_never_occurs_keeps_nothing():
    table = with_objects([FORM], **KINDS)
    assert run_steps(table, "- field_selector: [.email, .users..home.email]") == [{"email": "a"}]


def test_one_key_may_get_another_type():
    table = with_objects([{"email": "a", "votes": {"u": 1, "pin": 2}}], votes=pa.int64())
    steps = "- update: {.votes.pin: '\"x\"'}\n- update: {.votes.pin: upper(.)}"
    assert run_steps(table, steps)[0]["votes"] == {"u": 1, "pin": "X"}


def test_keys_can_be_swapped_but_not_doubled():
    table = with_objects([FORM], **KINDS)
    swapped = run_steps(table, "- rename: {.answers.q: email, .answers.email: q}")
    assert swapped[0]["answers"] == {"email": "y", "q": "b"}
    with pytest.raises(RunError, match="two fields would be named"):
        run_steps(table, "- rename: {.answers.q: email}")
    with pytest.raises(RunError, match="already in"):
        run_steps(table, "- add: {answers.q: .email}")


def test_the_keys_of_an_avro_map_are_data():
    schema = record(email="string", answers={"type": "map", "values": "string"})
    assert avpath.compile("..email", schema).select([{"email": "a", "answers": {"email": "b"}}]) == [["a"]]


def test_an_avro_union_of_a_record_and_its_array():
    schema = record(c=[record("One", email="string"), array(record("Each", email="string", age="int"))])
    records = [{"c": {"email": "a"}}, {"c": [{"email": "b", "age": 1}]}]
    masked = [{"c": {"email": "x"}}, {"c": [{"email": "x", "age": 1}]}]
    assert avpath.compile(".c[*].email", schema).update(records, "x") == masked
    assert avpath.compile('.c{.email == "a"}', schema).delete(records) == [{"c": []}, records[1]]
    with pytest.raises(avpath.BadValuesError, match="age"):
        avpath.compile(".c", schema).insert(records, {"email": "c", "age": 2})
    assert avpath.compile(".c", schema).clear(records) == [{"c": []}, {"c": []}]
    table = pa.Table.from_batches([from_records(records, to_arrow(schema))])
    exploded = run_steps_to_table(table, "- explode: .c")
    assert to_records(exploded) == [{"c": {"email": "a", "age": None}}, {"c": {"email": "b", "age": 1}}]


GAPS = [{"v": [{"e": "a"}]}, {"v": {"0": {"e": "b"}, "2": {"e": "c"}}}]
SPELLINGS = [{"email": "a"}, {"E-mail": "b"}]


@pytest.mark.parametrize(
    ("records", "step", "words"),
    [
        (GAPS, "update: {.v.e: mask(.)}", r"write \.v\.\.e"),
        (GAPS, "update: {'.v[*].e': mask(.)}", r"write \.v\.\.e"),
        (GAPS, "drop: .v.*.e", r"write \.v\.\.e"),
        ([{"v": ["a"]}, {"v": {"1": "b"}}], "update: {'.v[*]': mask(.)}", r"write \.v\.\.\*"),
        (SPELLINGS, "update: {.email: mask(.)}", "may be the same field"),
        (SPELLINGS, "drop: .email", "may be the same field"),
        ([*SPELLINGS, {"n": 1}], "drop: (.email | .n)", "may be the same field"),
        ([{"v": each} for each in SPELLINGS], "drop: ..email", "may be the same field"),
        ([{"user": {"e": "a"}}, {"User": {"e": "b"}}], "update: {.user.e: 'null'}", "may be the same field"),
        ([{"email": "a", "email_2": "b"}], "drop: .email", "may be the same field"),
        ([{"v": [{"e": "a"}]}, {"v": "b"}], "explode: .v", "does not fit"),
        ([{"v": {"e": "a"}}, {"v": True}], "flatten: .v", "does not fit"),
    ],
)
def test_asks_about_other_shapes_and_spellings(records, step, words):
    with pytest.raises((PipelineError, RunError), match=words):
        run_steps(records, f"- {step}")


@pytest.mark.parametrize(
    ("records", "step", "expected"),
    [
        (GAPS, "update: {.v..e: mask(.)}\n- explode: .v", [{"e": "*"}] * 3),
        ([{"v": ["a"]}, {"v": {"1": "b"}}], "update: {.v..*: mask(.)}", [["*"], {"1": "*"}]),
        (SPELLINGS, """update: {.email: mask(.), '."E-mail"': mask(.)}""", ["*", None]),
        (SPELLINGS, """drop: '.("email")'""", [None, "b"]),
        (SPELLINGS, "update: {.email: upper(.)}", ["A", None]),
        ([{"Email": "A"}], "add: {email: lower(.Email)}\n- drop: .Email", ["a"]),
        ([{"_id": "a", "id": None}], "drop: .id", ["a"]),
        ([{"v": [{"a": 1}] * 2}, {"v": {}}, {"v": {"a": 3}}], "field_selector: {n: count(.v)}", [2, 0, 1]),
        ([{"v": [{"a": 1}]}, {"v": {"a": 2}}, {"v": ""}], "explode: .v", [{"a": 1}, {"a": 2}, None]),
        ([{"v": [{"a": 1}]}, {"v": 0}], "update: {.v: '.[*]'}\n- explode: .v", [{"a": 1}, None]),
        ([{"v": {"n": "a"}}, {"v": False}], "flatten: .v", ["a", None]),
    ],
)
def test_reaches_other_shapes_and_spellings(records, step, expected):
    assert column(records, step) == expected


@pytest.mark.parametrize("path", [".", ".v"])
def test_flatten_takes_objects_keyed_by_ids(path, tmp_path):
    records = [{"v": {"2023": {"101": 1}, "2024": {"102": 2}}}, {"v": {"2024": {"101": 3}}}]
    (tmp_path / "in.json").write_text(json.dumps(records))
    pipeline_of(f"from: in.json\nsteps:\n- flatten: {path}\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == [
        {"v_2023_101": 1, "v_2024_102": 2, "v_2024_101": None},
        {"v_2023_101": None, "v_2024_102": None, "v_2024_101": 3},
    ]


@pytest.mark.parametrize(
    "step",
    [
        "update: {'.c[*].email': upper(.)}",
        "update: {'.c[0].email': upper(.)}",
        "add: {'.c[*].n': .age + 1}",
        "drop: '.c[*].email'",
        "explode: {path: .c, position: at}",
        "field_selector: {n: count(.c), first: first(.c).age}",
        "field_selector: {c: {each: .c, fields: {e: .email}}, n: 'count(.c[*])', rest: '.c[1:].age'}",
    ],
)
def test_a_day_of_lone_objects_is_like_one_with_arrays_too(step):
    lone = [{"c": {"email": "a", "age": 1}}, {"c": None}, {"c": {"email": None, "age": None}}]
    mixed = run_steps([*lone, {"c": [{"email": "b", "age": 2}]}], f"- {step}")
    assert run_steps(lone, f"- {step}") == mixed[:3]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("update: {..email: mask(.), '.\"user.email\"': mask(.)}", {"email": "*", "user.email": "*"}),
        ('nest: {separator: "."}\n- update: {..email: mask(.)}', {"email": "*", "user": {"email": "*"}}),
        ("drop: .email", {"user.email": "b"}),
    ],
)
def test_a_flat_key_is_settled(step, expected):
    assert run_steps([{"email": "a", "user.email": "b"}], f"- {step}") == [expected]


def test_a_flat_key_in_a_map_is_not_left_unmasked():
    table = with_objects([{"email": "a", "m": {"user.email": "b"}}], m=pa.string())
    with pytest.raises(RunError, match="flat spelling"):
        run_steps(table, "- update: {..email: mask(.)}")


def test_objects_held_as_maps_are_equal_as_records_are():
    table = with_objects([{"m": {"a": "1", "b": "2"}}, {"m": {"b": "2", "c": None, "a": "1"}}], m=pa.string())
    assert len(run_steps(table, "- distinct: .m")) == 1
    both = "- aggregate: {fields: {l: list(.m)}}\n- field_selector: {n: length(distinct(.l))}"
    assert run_steps(table, both) == [{"n": 1}]


def test_a_key_that_only_starts_like_a_single_value_is_another_field():
    assert run_steps([{"price": 1, "price.1": 2}], "- drop: .price") == [{"price.1": 2}]
