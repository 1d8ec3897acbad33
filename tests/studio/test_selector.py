"""In the browser: the Field selector's two modes show one selection."""

import fastavro
import pytest
from playwright.sync_api import expect

import refold
from support.studio import expect_yaml

ORDERS = [
    {"id": 1, "at": {"x": 1, "y": 2}, "gift": {"to": "Ann", "card": 1}, "lines": [{"sku": "a", "n": 2}]},
    {"id": 2, "at": {"x": 3, "y": 4}, "gift": None, "lines": []},
    {"id": 3, "at": {"x": 5, "y": 6}, "gift": None, "lines": None},
]


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


@pytest.fixture(autouse=True)
def _orders(tmp_path):
    """In Avro, as any record of a JSON file may be null."""
    gift, line = record("Gift", to="string", card="long"), record("Line", sku="string", n="long")
    lines = ["null", {"type": "array", "items": line}]
    schema = record("Order", id="long", at=record("At", x="long", y="long"), gift=["null", gift], lines=lines)
    with (tmp_path / "orders.avro").open("wb") as file:
        fastavro.writer(file, schema, ORDERS)


def selecting(fields):
    return f"from: orders.avro\nsteps:\n  - field_selector: {fields}\nto: out.jsonl\n"


def records(file):
    return repr(refold.load(file).to_arrow().to_pylist())


def save(studio):
    studio.click("Save")
    expect(studio.page.get_by_role("button", name="Saved")).to_be_visible()


def test_an_edit_in_the_other_mode_changes_nothing_else(studio, opened):
    file = opened(text := selecting("[.lines.sku, {.at.y: top}, {.at: place}, .id]"))
    before = records(file)
    for mode in ("Advanced", "Simple", "Advanced"):
        studio.tab(mode)
        expect_yaml(studio, text)
    for _ in range(2):
        studio.click("Keep .lines.n in each item", role="checkbox")
    save(studio)
    assert "each: .lines" in file.read_text()
    assert records(file) == before


def test_rows_that_move_nothing_can_be_ticked(studio, opened):
    file = opened(selecting("{key: .id, at.y: .at.y, lines: {each: .lines, fields: {n: .n}}}"))
    before = records(file)
    studio.tab("Simple")
    for _ in range(2):
        studio.click("Keep .gift", role="checkbox")
    expect_yaml(studio, selecting("[{.id: key}, .at.y, .lines.n]"))
    save(studio)
    assert records(file) == before


@pytest.mark.parametrize(
    ("fields", "mode", "loss", "converted"),
    [
        ("[.gift.to]", "Advanced", "A null in .gift becomes a record of nulls", "{gift.to: .gift.to}"),
        ("{id: .id, next: .id + 1}", "Simple", "next is computed, and is left out", "[.id]"),
        ("{x: .at.x}", "Simple", "x goes back to .at.x", "[.at.x]"),
        ("{lines.sku: .lines.sku}", "Simple", "lines.sku goes back", "[.lines.sku]"),
        ("{at: .at, id: .id}", "Simple", "the input's order", "[.at, .id]"),
    ],
)
def test_a_mode_that_would_give_other_records_only_shows_them(studio, opened, fields, mode, loss, converted):
    opened(selecting(fields))
    studio.tab(mode)
    expect(studio.settings.locator(".notice")).to_contain_text(loss)
    expect(studio.settings.locator(".selector > [inert]")).to_be_visible()
    expect_yaml(studio, selecting(fields))
    studio.click("Convert")
    expect_yaml(studio, selecting(converted))
    expect(studio.settings.locator(".selector > [inert]")).to_have_count(0)


def test_the_fields_follow_a_source_that_is_read_again(studio, opened, tmp_path):
    opened(selecting("[.id]"))
    with (tmp_path / "orders.avro").open("wb") as file:
        fastavro.writer(file, record("Order", id="long", new="long"), [{"id": 1, "new": 2}])
    studio.click("Read the sources again")
    studio.click("Keep .new", role="checkbox")
    expect_yaml(studio, selecting("[.id, .new]"))
