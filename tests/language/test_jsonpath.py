import jsonpath_ng.ext
import pyarrow as pa
import pytest

import avpath

STORE = {
    "limit": 10,
    "unit price": 3,
    "book": [
        {"title": "Salt", "price": 8.95, "isbn": None, "tags": ["a", "b"], "by": {"name": "Ann"}},
        {"title": "salt", "price": 12.99, "isbn": "1", "tags": [], "by": {"name": "Bo"}},
        {"title": "It's", "price": 22.0, "isbn": "2", "tags": ["c"], "by": {"name": "Cy"}},
    ],
    "bicycle": {"color": "red", "where": "shed", "007": "bond"},
}
SCHEMA = pa.RecordBatch.from_pylist([STORE]).schema


@pytest.mark.parametrize(
    "text",
    [
        "$.limit",
        "$['unit price']",
        "$.book[*].by.name",
        "$.book[-1].title",
        "$.book[0,2].title",
        "$.book[1:].tags[*]",
        "$.book[:2]['title']",
        "$.bicycle.*",
        "$.bicycle['where','color']",
        "$..name",
        "$..book[1].price",
        "$.book[?(@.title == 'salt')].price",
        "$.book[?(@.title != 'salt')].price",
        r"$.book[?(@.title == 'It\'s')].price",
        "$.book[?(@.price == 12.99)].title",
        "$.book[?(@.price < $.limit)].title",
        "$.book[?(@.price > 20 || @.price < 10 && @.by.name == 'Ann')].title",
        "$.book[?@.isbn == null].title",
        "$.book[*].tags[?(@ > 'a')]",
    ],
)
def test_selects_what_jsonpath_ng_does(text):
    path = avpath.compile(text, SCHEMA)
    [found] = path.select([STORE])
    expected = [match.value for match in jsonpath_ng.ext.parse(text).find(STORE)]
    assert expected
    assert (found if path.many else [found]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$.book[?(@.isbn)].title", ["salt", "It's"]),
        ("$.book[?(!@.isbn)].title", ["Salt"]),
        ("$.book.*.price", [8.95, 12.99, 22.0]),
        ("$.bicycle.where", "shed"),
        ("$.bicycle.007", "bond"),
        ("$.book[7].title", None),
    ],
)
def test_value(text, expected):
    assert avpath.compile(text, SCHEMA).select([STORE]) == [expected]


def test_changes_records():
    [changed] = avpath.compile("$.book[?(@.price > 10)]", SCHEMA).delete([STORE])
    assert changed["book"] == STORE["book"][:1]
