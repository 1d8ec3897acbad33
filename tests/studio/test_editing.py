"""Working on a pipeline file in the browser."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from refold.plugins import registry
from support.files import EXAMPLES
from support.pipelines import json_lines
from support.studio import PEOPLE, expect_yaml

PIPELINE = """\
# Checked by the data team.
from: people.jsonl
steps:
  # adults only
  - filter: .id > 0  # for now
  - limit: 01
to: out.jsonl
"""


@pytest.fixture(autouse=True)
def _example_plugin(tmp_path_factory, monkeypatch):
    """Makes the example's step an installed one, for the studio that the test starts."""
    site = tmp_path_factory.mktemp("site")
    (record := site / "example-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: example\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[refold.processors]\nthin = refold_example.thin:Thin\n")
    (site / "refold_example").symlink_to(EXAMPLES / "plugin/refold_example")
    monkeypatch.setenv("PYTHONPATH", str(site))


def test_reorder_delete_undo_and_save_keep_the_comments(studio, opened):
    file = opened(PIPELINE)
    for text in ("", ".id > 1"):
        studio.fill("Where", text)
    typed = PIPELINE.replace("> 0", "> 1")
    expect_yaml(studio, typed)
    studio.drag(studio.box("main.2").locator("button"), studio.page.locator('[data-after="main.from"]'))
    moved = typed.replace("  - limit: 01\n", "").replace("steps:\n", "steps:\n  - limit: 01\n")
    expect_yaml(studio, moved)
    studio.select("main.1")
    studio.page.keyboard.press("Delete")
    expect_yaml(studio, typed.replace("  - limit: 01\n", ""))
    for text in (moved, typed, PIPELINE):
        studio.click("Undo")
        expect_yaml(studio, text)
    studio.click("Redo")
    assert file.read_text() == PIPELINE
    studio.click("Save")
    expect(studio.page.get_by_role("button", name="Saved")).to_be_visible()
    assert file.read_text() == typed

    studio.page.get_by_label("All pipelines").click()
    studio.page.get_by_label("Rename p.yaml").click()
    studio.page.get_by_label("File name").fill("adults.yaml")
    studio.page.keyboard.press("Enter")
    expect(studio.page.locator(".pipelines")).to_contain_text("adults.yaml")
    assert (file.exists(), file.with_name("adults.yaml").read_text()) == (False, typed)


def test_a_file_that_changed_on_disk_is_followed_and_never_overwritten(studio, opened):
    file = opened(PIPELINE)
    file.write_text(first := PIPELINE.replace("01", "5"))
    expect_yaml(studio, first)
    studio.fill("Where", ".id > 1")
    file.write_text(second := PIPELINE.replace("01", "6"))
    studio.click("Run")
    studio.click("Load the file")
    expect_yaml(studio, second)
    studio.click("Undo")
    expect_yaml(studio, first.replace("> 0", "> 1"))
    assert file.read_text() == second
    assert not file.with_name("out.jsonl").exists()


def test_the_yaml_pane_edits_the_same_pipeline(studio, opened):
    opened(PIPELINE)
    studio.click("YAML")
    studio.page.get_by_label("YAML", exact=True).fill("from: [")
    expect(studio.page.locator(".yaml")).to_contain_text("Not valid YAML")
    studio.page.get_by_label("YAML", exact=True).fill(PIPELINE.replace("> 0", "== 2"))
    expect(studio.field("Where")).to_have_value(".id == 2")
    expect(studio.results).to_contain_text("2 → 1 record")


def test_the_yaml_pane_opens_at_the_selected_step(studio, opened):
    opened("# A comment.\n" * 60 + PIPELINE)
    studio.click("YAML")
    expect(studio.page.locator(".yaml .selected")).to_be_in_viewport()


def test_simple_mode_ticks_and_renames_at_any_depth(studio, opened):
    opened("from: people.jsonl\nsteps:\n  - field_selector: [.id]\n")
    studio.field("Keep all fields").check()
    studio.field("Keep .home.zip").uncheck()
    studio.fill("Rename .home.city", "town")
    expect_yaml(studio, "from: people.jsonl\nsteps:\n  - field_selector: [.id, {.home.city: town}, .age]\n")
    expect(studio.field("Keep .home")).to_have_js_property("indeterminate", True)
    expect(studio.results.locator(".comparison").nth(1).locator(".after .added")).to_have_text('town"Oslo"')
    studio.tab("Fields")
    expect(studio.results.locator("tr.added")).to_contain_text("2 distinct")


def test_every_step_has_a_form_and_so_has_a_plugin(studio, opened):
    opened(
        "from: people.jsonl\nsteps:\n"
        + "".join(f"  - {kind}:\n" for kind in registry.installed("processors"))
    )
    for number in range(len(registry.installed("processors"))):
        studio.select(f"main.{number + 1}")
        expect(
            studio.settings.locator(".form").locator("input, select, textarea, [role=tab]").first
        ).to_be_visible()
    studio.add("Thin", after="main.from")
    studio.fill("By", ".id")
    studio.fill("One in", "2")
    expect(studio.results).to_contain_text("2 → 1 record")
    studio.add("Limit", after="main.from")
    studio.fill("Rows", "5")
    expect(studio.field("Skip")).to_be_hidden()
    studio.settings.get_by_text("Advanced").click()
    studio.fill("Skip", "2")
    expect(studio.results).to_contain_text("2 → 0 records")


def test_a_run_with_a_profile_parameters_rejects_a_report_and_its_script(studio, opened, tmp_path):
    (tmp_path / "refold.yaml").write_text("profiles:\n  night:\n    parameters: {folder: night}\n")
    header = "parameters: {folder: day, name: a}\nrejects: bad.jsonl\n"
    opened(
        header
        + "from: people.jsonl\nsteps:\n  - field_selector: {age: long(.age)}\nto: ${folder}/${name}.jsonl\n"
    )
    expect(studio.results).to_contain_text("1 bad record")
    studio.page.get_by_label("Profile").select_option("night")
    studio.click("Parameters")
    studio.page.get_by_role("dialog").get_by_label("name").fill("b")
    studio.click("Apply")
    studio.run()
    assert json_lines(tmp_path / "night/b.jsonl") == [{"age": 30}]
    studio.click("Rejects")
    expect(studio.page.get_by_role("dialog")).to_contain_text("people.jsonl, line 2")
    studio.click("Close")
    studio.click("Parameters")
    studio.page.get_by_label("Make a data report").check()
    studio.click("Apply")
    studio.run()
    studio.click("Data report")
    expect(studio.page.frame_locator("iframe").locator("h3")).to_have_text(".age")
    studio.click("Close")
    expect(studio.page.get_by_label("History").locator("button")).to_have_count(2)

    studio.click("Export")
    with studio.page.expect_download() as download:
        studio.click("Download p.py")
    (tmp_path / "p.py").write_text(Path(download.value.path()).read_text())
    (tmp_path / "night/b.jsonl").unlink()
    for options, output in (([], "night/b"), (["--profile=local", "--set=name=c"], "day/c")):
        subprocess.run([sys.executable, tmp_path / "p.py", *options], check=True)
        assert json_lines(tmp_path / f"{output}.jsonl") == [{"age": 30}]


def test_data_and_names_are_shown_as_text(studio, opened):
    markup = "<b id=made>x</b>"
    text = f"name: {markup}\nfrom: people.jsonl\nsteps:\n  - name: {markup}\n    field_selector: [.*]\n"
    opened(text, [{markup: markup, "__proto__": 9007199254740993, "2": 0, "1": 0}])
    for tab in ("Fields", "Table", "Records"):
        studio.tab(tab)
        expect(studio.results).to_contain_text(markup)
        expect(studio.page.locator("#made")).to_have_count(0)
    expect(studio.results.locator(".after")).to_have_text(f'{markup}"{markup}"__proto__90071992547409932010')


def test_sources_come_from_a_url_a_folder_or_a_file_that_is_already_there(studio, opened, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/1.csv").write_text("town\nBergen\n")
    opened("from:\n")
    studio.click("Add a source")
    studio.page.get_by_label("Path or URL").fill((tmp_path / "parts/1.csv").as_uri())
    studio.click("Use this path")
    expect(studio.results).to_contain_text("Bergen")
    studio.fill("Path", "parts")
    expect(studio.results).to_contain_text("Not read yet")
    studio.page.keyboard.press("Enter")
    expect(studio.results).to_contain_text("Bergen")

    studio.click("Browse")
    other = {"name": "people.jsonl", "mimeType": "text/plain", "buffer": b"{}"}
    studio.page.locator("input[type=file]").set_input_files(other)
    studio.click("Use that file")
    expect(studio.results).to_contain_text("Oslo")


def test_the_records_that_a_filter_leaves_out_get_a_flow_and_a_count(studio, opened, tmp_path):
    opened(PIPELINE.replace("> 0", "> 1"))
    studio.click("Send the other records to a new flow")
    expect(studio.settings).to_contain_text("These records go nowhere yet")
    studio.click("Run")
    expect(studio.page.locator("dialog, .toast")).to_contain_text("the records of 'others' go nowhere")
    studio.page.keyboard.press("Escape")
    studio.add("Destination", after="others.from")
    studio.run()
    expect(studio.page.locator('[data-into="others.from"]')).to_have_text("1")
    assert json_lines(tmp_path / "out/others.jsonl") == PEOPLE[:1]
