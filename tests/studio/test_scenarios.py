"""The examples, built in the browser from their data alone, without typing YAML."""

import json
import shutil

from playwright.sync_api import expect

from support.files import EXAMPLES
from support.pipelines import json_lines, refold


def copy_data(example, pattern, folder):
    for file in (EXAMPLES / example).glob(pattern):
        shutil.copy(file, folder)


def assert_records(written, example):
    wanted = json_lines(EXAMPLES / example / "expected" / written.name)
    assert [list(record.items()) for record in json_lines(written)] == [
        list(record.items()) for record in wanted
    ]


def test_customers(studio, tmp_path):
    page = studio.page
    copy_data("customers", "*.avro", tmp_path)
    studio.new_pipeline("Customers")
    studio.add_source("customers.avro")
    expect(studio.results).to_contain_text("Cèdre")
    studio.drag(page.get_by_label("Field selector"), page.locator('[data-after="main.from"]'))
    studio.field("Keep .id").check()
    studio.fill("Rename .id", "identifier")
    expect(studio.results.locator(".after").first).to_have_text("identifier1")

    studio.tab("Advanced")
    studio.settings.get_by_text("Add row").click()
    studio.fill("Output name", "country")
    studio.field("Path").press_sequentially(".location[0].cou")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(studio.field("Path")).to_have_value(".location[0].country")
    studio.click("Add .devices")
    studio.fill("Output name", "devices_used")
    studio.settings.get_by_text("Add row").click()
    studio.fill("Output name", "other_devices")
    studio.fill("Path", '.devices[*]{.nmae == "other"}.ip')
    expect(studio.settings.locator(".row").last).to_contain_text("Did you mean")
    studio.fill("Path", '.devices[*]{.name == "other"}.ip')
    expect(studio.settings.locator(".row .result:visible")).to_have_text(
        ["long", "string?", "array<record>", "array<string?>"]
    )

    studio.results.locator(".comparison").last.scroll_into_view_if_needed()
    expect(studio.results.locator(".comparison").last).to_contain_text("identifier12")

    studio.add("Destination", after="main.1")
    studio.run()
    expect(page.locator('[data-into="main.to"]')).to_have_text("12")
    assert_records(tmp_path / "out/customers.jsonl", "customers")
    assert refold("check", tmp_path / "customers.yaml").returncode == 0


def test_accounts(studio, tmp_path):
    studio.new_pipeline("US accounts")
    dropped = studio.page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "accounts.csv"));
            return transfer;
        }""",
        list((EXAMPLES / "accounts/accounts.csv").read_bytes()),
    )
    studio.page.get_by_label("Graph", exact=True).dispatch_event("drop", {"dataTransfer": dropped})
    studio.add("filter", after="main.from")
    studio.fill("Where", '.billing_country == "United States"')
    expect(studio.results.locator(".left-out").first).to_contain_text("Côte d'Ivoire")
    studio.add_destination("out/output.csv", after="main.1")
    studio.run()

    expect(studio.figure("filtered")).to_have_text("5")
    expected = (EXAMPLES / "accounts/expected/output.csv").read_text()
    assert (tmp_path / "out/output.csv").read_text().splitlines() == expected.splitlines()
    assert (tmp_path / "us_accounts.yaml").read_text() == (
        "name: US accounts\n"
        "from: accounts.csv\n"
        "steps:\n"
        '  - filter: .billing_country == "United States"\n'
        "to: out/output.csv\n"
    )


def test_flight_alerts(studio, tmp_path):
    def name_flow(name):
        studio.field("Flow name").fill(name)
        studio.page.keyboard.press("Enter")
        studio.settle()

    def update(after, *rows):
        studio.add("Update", after)
        studio.rows(("Path", "Expression"), *rows)

    def join_on(key, prefix):
        studio.choose("How", "left")
        studio.rows(("Key of this flow", "Key of the other flow"), (key, ".value"))
        studio.fill("Prefix", prefix)

    copy_data("flight_alerts", "*.csv", tmp_path)
    studio.new_pipeline("Flight alerts")
    studio.add_source("passengers_preprocessed.csv")
    studio.add("Rename", after="main.from")
    studio.rows(("Path", "New name"), (".dob", "dob_date"))
    update("main.1", (".dob_date", 'date(., "MM/dd/yy", 1930)'), (".flyer_status", "title(.)"))
    studio.add_destination("out/passengers.jsonl", after="main.2")

    studio.add_source("status_mapping_raw.csv")
    name_flow("statuses")
    update("statuses.from", (".mapped_value", "clean(.)"))
    studio.add_source("priority_mapping_raw.csv")
    name_flow("priorities")

    studio.add_source("flight_alerts_raw.csv")
    name_flow("alerts")
    update("alerts.from", (".flight_date", 'date(., "MM/dd/yy", 2000)'), (".category", "clean(.)"))
    studio.add("Join", after="alerts.1")
    studio.drag(studio.box("statuses.1").locator(".port"), studio.box("alerts.2"))
    expect(studio.field("With")).to_have_value("statuses")
    join_on(".status", "status_")
    studio.add("Join", after="alerts.2")
    studio.choose("With", "priorities")
    join_on(".priority", "priority_")
    studio.add("Expect", after="alerts.3")
    studio.fill("Unique", ".alert_id")
    studio.add_destination("out/flight_alerts.jsonl", after="alerts.4")
    studio.run()

    assert_records(tmp_path / "out/passengers.jsonl", "flight_alerts")
    assert_records(tmp_path / "out/flight_alerts.jsonl", "flight_alerts")


def test_sensors_live(studio, tmp_path):
    studio.new_pipeline("Sensors")
    studio.click("Add a source")
    studio.click("A stream")
    studio.fill("Stream", "sensors")
    studio.rows(("Name", "Value"), ("sensor_id", "string"), ("temperature", "double"))
    studio.add("Update", after="main.from")
    studio.rows(("Path", "Expression"), (".sensor_id", "trim(upper(.))"))
    studio.add("Filter", after="main.1")
    studio.fill("Where", ".temperature > 3")
    studio.add("Destination", after="main.2")
    studio.tab("Stream")
    studio.fill("Stream", "warm_sensors")
    studio.click("Deploy")
    expect(studio.results).to_contain_text("Waiting for records")

    records = json.loads((EXAMPLES / "sensors/push.json").read_text())["records"]
    studio.click("Send records")
    studio.page.get_by_label("Records", exact=True).fill("\n".join(map(json.dumps, records)))
    studio.click("Send")
    newest_first = json_lines(EXAMPLES / "sensors/expected/warm_sensors.jsonl")[::-1]
    cells = [
        text for record in newest_first for text in (f'"{record["sensor_id"]}"', str(record["temperature"]))
    ]
    expect(studio.results.locator("td")).to_have_text(cells)
    expect(studio.figure("read")).to_have_text("12")

    studio.tab("Records")
    studio.select("main.2")
    expect(studio.results).to_contain_text("12 → 5 records")
