"""In the browser: no work is lost, and the page says only what is so."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.studio import Studio, expect_status, expect_yaml, running_studio

THREE_STEPS = "from: people.jsonl\nsteps:\n  - limit: 3\n  - distinct: .id\n  - limit: 1\nto: out.jsonl\n"
ROWS = "from: people.jsonl\nsteps:\n  - field_selector:\n      a: .id\n      b: .age\nto: out.jsonl\n"


def with_step(step):
    return f"from: people.jsonl\nsteps:\n  - {step}\nto: out.jsonl\n"


def reload(studio):
    studio.page.once("dialog", lambda dialog: dialog.accept())
    studio.page.reload()
    expect(studio.page.locator(".toast")).to_contain_text("changes are back")


def test_deleting_twice_removes_one_step_and_a_queued_edit_finds_its_step(studio, opened):
    opened(THREE_STEPS)
    studio.settings.get_by_label("Delete").focus()
    studio.page.keyboard.press("Delete")
    studio.select("main.2")
    expect_yaml(studio, THREE_STEPS)
    for remove in (
        lambda: [studio.page.keyboard.press("Delete") for _ in range(2)],
        lambda: studio.settings.get_by_label("Delete").dblclick(delay=150),
    ):
        remove()
        studio.settle()
        expect_yaml(studio, THREE_STEPS.replace("  - distinct: .id\n", ""))
        studio.click("Undo")

    studio.select("main.1")
    held = []
    studio.page.route("**/view?*", lambda route: held.append(route), times=1)
    studio.page.keyboard.press("Delete")
    studio.page.locator('[data-after="main.2"]').click()
    studio.page.keyboard.type("Sort\n")
    held[0].continue_()
    expect_yaml(studio, THREE_STEPS.replace("  - limit: 3\n", "").replace(".id\n", ".id\n  - sort: {}\n"))


def test_a_form_keeps_line_breaks_and_the_order_of_a_list(studio, opened):
    text = with_step("filter: |\n      .id > 0\n      && .id < 9\n  - field_selector: [.age, .id]")
    opened(text)
    studio.fill("Where", ".id > 0\n&& .id < 5\n")
    studio.select("main.2")
    studio.fill("Rename .id", "key")
    expect_yaml(studio, text.replace("9", "5").replace(".id]", "{.id: key}]"))


def test_a_refused_row_stays_marked_through_a_reload_and_stops_a_run(studio, opened):
    file = opened(ROWS)
    studio.fill("Output name", "a")
    expect(studio.page.get_by_role("alert")).to_contain_text("Two rows have the name a")
    studio.click("Run")
    expect(studio.page.locator(".toast")).to_contain_text("Nothing was saved")
    reload(studio)
    expect_status(studio, "Edit not applied")
    expect(studio.field("Output name")).to_have_value("a")
    expect(studio.field("Output name")).to_have_attribute("aria-invalid", "true")
    studio.fill("Output name", "c")
    expect_status(studio, "No problems")
    studio.click("Save")
    expect(studio.page.get_by_role("button", name="Saved")).to_be_visible()
    assert file.read_text() == ROWS.replace("b:", "c:")
    assert studio.page.evaluate("localStorage.length") == 0


def test_a_row_with_no_name_is_not_dropped(studio, opened):
    opened(with_step("add: {a: .id, b: .age}"))
    studio.fill("Output name", "")
    expect(studio.page.get_by_role("alert")).to_contain_text("A row has no name")
    expect_yaml(studio, with_step("add: {a: .id, b: .age}"))


def test_an_edit_that_the_file_cannot_take_is_shown_until_it_is_discarded(studio, opened):
    opened(with_step("add: {a: .id, b: .age}\n  - limit: 1"))
    studio.fill("Output name", "a")
    expect(studio.page.get_by_role("alert")).to_contain_text("This edit is not applied")
    expect(studio.page.get_by_role("button", name="Saved")).to_have_count(0)
    studio.select("main.2")
    expect(studio.field("Output name")).to_have_value("a")
    studio.click("Discard the edit")
    expect(studio.field("Output name")).to_have_value("b")
    expect_status(studio, "No problems")


def test_an_anchored_value_is_edited_in_place_and_its_aliases_follow(studio, opened):
    text = with_step("add:\n      a: &key .id\n      b: *key\n  - filter: *key")
    opened(text)
    studio.settings.get_by_label("Expression").first.fill(".id > 1")
    expect(studio.page.locator(".toast")).to_contain_text("this also changes line 5 and 6")
    studio.settings.get_by_label("Expression").first.blur()
    expect(studio.field("Expression")).to_have_value(".id > 1")
    expect_yaml(studio, text.replace(".id", ".id > 1"))


def test_an_inherited_setting_is_cleared_beside_its_merge(studio, opened):
    text = "from: people.jsonl\nsteps: [drop: .home]\nto:\n"
    text += "  - &csv {path: a.csv, mode: append, header: false}\n  - <<: *csv\n    path: b.csv\n"
    opened(text)
    studio.select("main.to.2")
    studio.choose("Mode", "")
    studio.click("Header", role="checkbox")
    expect_yaml(studio, text + "    mode:\n    header: true\n")
    expect_status(studio, "No problems")


def test_yaml_typed_while_the_server_is_down_is_kept_and_sent_later(studio, opened):
    opened(THREE_STEPS)
    studio.click("YAML")
    for rows, recover in (("7", lambda: None), ("8", lambda: reload(studio))):
        studio.page.route("**/studio/api/**", lambda route: route.abort())
        studio.page.get_by_label("YAML", exact=True).fill(THREE_STEPS.replace("3", rows))
        expect(studio.page.get_by_role("alert")).to_contain_text("Your edit is kept")
        studio.page.unroute("**/studio/api/**")
        recover()
        expect(studio.field("Rows")).to_have_value(rows)
        expect(studio.page.locator(".banner")).to_be_empty()


def test_an_edit_outlasts_the_studio_and_returns_at_its_next_link(browser, tmp_path):
    (tmp_path / "p.yaml").write_text(THREE_STEPS)
    with browser.new_page() as page:
        page.on("dialog", lambda dialog: dialog.accept())
        with running_studio(tmp_path) as link:
            Studio(page, link).open("p.yaml")
        Studio(page, link).fill("Rows", "7")
        expect(page.get_by_role("alert")).to_contain_text("Your edit is kept")
        with running_studio(tmp_path) as link:
            expect(page.get_by_role("alert")).to_contain_text("The studio was started again")
            (studio := Studio(page, link)).open("p.yaml")
            expect_yaml(studio, THREE_STEPS.replace("3", "7"))


@pytest.mark.parametrize("choice", ["Keep mine", "Load the file"])
def test_a_conflict_is_shown_and_keeps_both_sides(studio, opened, tmp_path, choice):
    file = opened(THREE_STEPS)
    studio.fill("Rows", "7")
    mine, theirs = THREE_STEPS.replace("3", "7"), THREE_STEPS + "# theirs\n"
    file.write_text(theirs)
    studio.click("Choose a version")
    studio.click(choice)
    expect(studio.page.locator(".toast")).to_contain_text("is kept as")
    (copy,) = tmp_path.glob("p.yaml.*.bak")
    assert (file.read_text(), copy.read_text()) == (
        (mine, theirs) if choice == "Keep mine" else (theirs, mine)
    )
    expect_yaml(studio, file.read_text())


def test_kinds_tabs_and_modes_change_the_text_and_lose_nothing(studio, opened):
    text = "parameters:\n  day: x\n" + with_step("field_selector: [.home.city]")
    text = text.replace("from: people.jsonl", "from:\n  path: people.jsonl\n  folder_keys: false")
    opened(text.replace("false", "false\n  delimiter: ;"))
    studio.select("main.from")
    studio.click("Remove Delimiter")
    expect_yaml(studio, text)
    studio.tab("Stream")
    studio.tab("File or URL")
    expect_yaml(studio, text)

    studio.select("main.1")
    studio.tab("Advanced")
    expect_yaml(studio, text)
    studio.page.locator(".title").click()
    studio.choose("Kind", "date")
    expect_yaml(studio, text.replace("day: x", "day:\n    date: YYYY-MM-DD"))
    studio.choose("Kind", "text")
    expect_yaml(studio, text)


def test_no_problems_means_that_a_run_starts(studio, opened, tmp_path):
    text = "parameters: {out: a}\nfrom: people.jsonl\nto:\n  - ${out}.jsonl\n  - b.jsonl\n"
    opened(text)
    studio.select("main.to.2")
    for path, status in (("a.jsonl", "1 problem"), ("c.jsonl", "No problems"), ("people.jsonl", "1 problem")):
        studio.fill("Path", path)
        expect_status(studio, status)
    studio.fill("Path", "b.jsonl")
    studio.click("Parameters")
    studio.page.get_by_role("dialog").get_by_label("out").fill("../a")
    studio.click("Apply")
    studio.click("1 problem")
    expect(studio.page.locator(".problems")).to_contain_text("leads out of the served folder")


def test_a_mistake_in_the_profiles_is_blamed_on_their_file(studio, opened, tmp_path):
    (tmp_path / "refold.yaml").write_text("profiles:\n  a: [\n")
    opened(THREE_STEPS)
    expect(studio.page.locator(".box")).to_have_count(5)
    studio.click("1 problem")
    expect(studio.page.locator(".problems")).to_contain_text("In refold.yaml, line 3")
    expect(studio.page.locator(".yaml .wrong")).to_have_count(0)


def test_previews_pair_the_right_records_and_round_no_share_to_all(studio, opened):
    records = [{"n": [1, 2, 3], "rare": 1}] + [{"n": [0], "rare": None}] * 500
    opened(with_step("explode: .n\n  - filter: .n == 3"), records)
    studio.tab("Fields")
    expect(studio.results).to_contain_text(">99% null")
    studio.tab("Records")
    studio.select("main.2")
    kept = studio.results.locator(".comparison:not(.left-out):not(.heading)")
    expect(kept.locator(".before")).to_have_text("n3rare1")


def test_the_keyboard_reaches_each_problem_and_accepts_its_suggestion(studio, opened):
    right = with_step("add: {a: 'upper(.home.city)'}\n  - filter: .age != \"\"")
    opened(right.replace("upper", "uper").replace("city", "cty").replace(".age", ".aeg"))
    for _ in range(3):
        studio.page.keyboard.press("F8")
        studio.settle()  # the field may have the focus already, and its form is drawn again
        expect(studio.page.locator("[aria-invalid]")).to_be_focused()
        studio.page.keyboard.press("Tab")
        expect(studio.settings.get_by_role("button", name=re.compile("^Use "))).to_be_focused()
        studio.page.keyboard.press("Enter")
        studio.settle()
    expect_yaml(studio, right)
    expect_status(studio, "No problems")


def test_a_completion_replaces_the_whole_word_and_the_palette_knows_other_words(studio, opened):
    opened(with_step("filter: .id > 0"))
    for text, caret, completed in ((".hoxx.city", 2, ".home.city"), ("uppxx(.age)", 2, "upper(.age)")):
        studio.fill("Where", text[:caret] + text[caret + 1 :])
        studio.field("Where").evaluate("(field, at) => field.setSelectionRange(at, at)", caret)
        studio.page.keyboard.type(text[caret])
        expect(studio.page.get_by_role("listbox")).to_be_visible()
        studio.page.keyboard.press("Enter")
        expect(studio.field("Where")).to_have_value(completed)
    palette = studio.page.get_by_label("Palette")
    words = {"cast": "Update", "convert": "Update", "trim": "Update", "lookup": "Join", "dedup": "Distinct"}
    for word, step in (words | {"group by": "Aggregate"}).items():
        palette.get_by_label("Search steps").fill(word)
        expect(palette.get_by_label(step, exact=True)).to_be_visible()


def test_a_source_offers_where_its_records_lie_and_its_whole_schema(studio, opened, tmp_path):
    (tmp_path / "page.json").write_text(json.dumps({"data": {"items": [{"a": 1, "b": [{"c": "x"}]}] * 2}}))
    opened("from: page.json\n")
    studio.click("Read the records in .data.items")
    expect(studio.results).to_contain_text("2 records")
    studio.click("Declare the fields found")
    declared = "from:\n  path: page.json\n  records: .data.items\n"
    declared += "  schema:\n    a: long\n    b:\n      - c: string\n"
    expect_yaml(studio, declared)
    studio.settings.get_by_label("Remove row").last.click()
    studio.click("Add them to the schema")
    expect_yaml(studio, declared)
    expect(studio.results).not_to_contain_text("bad record")
