"""In the browser: each kind of source and destination is set up in its form."""

import pytest
from playwright.sync_api import expect

from support.pipelines import json_lines
from support.studio import PEOPLE, expect_status, expect_yaml

COPY = "from: people.jsonl\nto: out.jsonl\n"


def advanced(studio):
    studio.settings.get_by_text("Advanced").click()


def read_back(studio, path):
    studio.select("main.from")
    studio.fill("Path", path)
    studio.page.keyboard.press("Enter")
    expect(studio.results).to_contain_text("Lima")


@pytest.mark.parametrize("ending", ["orc", "arrow"])
def test_a_columnar_file_has_its_own_compressions(studio, opened, ending):
    opened(COPY)
    studio.select("main.to")
    studio.fill("Path", f"out.{ending}")
    advanced(studio)
    studio.choose("Compression", "lz4")
    expect_yaml(studio, f"from: people.jsonl\nto:\n  path: out.{ending}\n  compression: lz4\n")
    expect(studio.settings.get_by_label("Roll every")).to_have_count(0)
    studio.run()
    read_back(studio, f"out.{ending}")


def test_a_workbook_has_a_sheet(studio, opened):
    opened(COPY)
    studio.select("main.to")
    studio.fill("Path", "out.xlsx")
    studio.fill("Sheet", "People")
    studio.run()
    read_back(studio, "out.xlsx")
    studio.fill("Sheet", "Poeple")
    expect(studio.settings).to_contain_text("People")


def test_a_folder_asks_for_its_format_and_delta_for_its_key(studio, opened):
    opened(COPY)
    studio.select("main.to")
    studio.fill("Path", "lake")
    studio.choose("Format", "delta")
    studio.choose("Mode", "merge")
    studio.fill("Key", ".id")
    for _ in range(2):
        studio.run()
    read_back(studio, "lake")
    expect(studio.results.locator(".amount")).to_have_text("2 records")


def test_normalize_checks_its_key_and_writes_a_table_for_each_array(studio, opened, tmp_path):
    opened(COPY, [{"id": 1, "shop": "a", "tags": ["x"]}, {"id": 2, "shop": "a", "tags": []}])
    studio.select("main.to")
    advanced(studio)
    studio.fill("Normalize", ".di")
    expect_status(studio, "1 problem")
    studio.fill("Normalize", ".id")
    studio.run()
    assert json_lines(tmp_path / "out_tags.jsonl") == [{"id": 1, "tags_index": 0, "value": "x"}]


def test_a_destination_s_schema_is_checked_and_previewed(studio, opened):
    opened("rejects: bad.jsonl\n" + COPY, [{"id": 1, "n": 5}, {"id": 2, "n": 1 << 40}])
    studio.select("main.to")
    advanced(studio)
    studio.click("Declare the fields found")
    studio.fill("Value", "int")
    expect(studio.results).to_contain_text("1 bad record")
    studio.settings.get_by_role("group").filter(has_text="pairs to write with").last.get_by_label(
        "Remove row"
    ).last.click()
    expect(studio.settings).to_contain_text("The schema has no place for .n")
    expect_status(studio, "1 problem")


def test_xml_asks_which_elements_are_records(studio, opened, tmp_path):
    (tmp_path / "feed.xml").write_text("<feed><about>x</about><item><city>Lima</city></item></feed>")
    opened("from: feed.xml\nto: out.jsonl\n")
    expect(studio.settings).to_contain_text(".feed.item")
    studio.fill("Records", ".feed.item")
    expect(studio.results).to_contain_text("Lima")


def test_included_steps_take_parameters_and_follow_their_file(studio, opened, tmp_path):
    steps = "parameters: {least: {type: long}}\nsteps:\n  - filter: .di >= $least\n"
    (tmp_path / "keep.yaml").write_text(steps)
    opened(COPY)
    studio.add("Include", after="main.from")
    studio.fill("Path", "keep.yaml")
    studio.rows(("Name", "Value"), ("least", "2"))
    expect(studio.settings).to_contain_text("In keep.yaml, line 3")
    (tmp_path / "keep.yaml").write_text(steps.replace(".di", ".id"))
    studio.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(studio.results).to_contain_text("2 → 1 record")
    studio.run()
    assert json_lines(tmp_path / "out.jsonl") == PEOPLE[1:]


def test_a_table_that_has_rows_asks_for_a_mode_before_the_next_run(studio, opened):
    opened("from: people.jsonl\nto: {path: shop.sqlite, table: people}\n")
    studio.select("main.to")
    expect_status(studio, "No problems")
    studio.run()
    expect_status(studio, "1 problem")
    expect(studio.settings.locator(".notice")).to_contain_text("mode")
    studio.choose("Mode", "append")
    expect_status(studio, "No problems")
