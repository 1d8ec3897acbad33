"""Running, deploying, renaming and deleting, in the page."""

import json
import os
import shutil
import socket
from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect

import refold
from refold.runs.history.store import History, state_folder
from support.pipelines import json_lines
from support.streams import NUMBERS, in_files, numbers
from support.studio import PEOPLE, Studio, running_studio

APPEND = "from: people.jsonl\nto: {path: out.jsonl, mode: append}\n"
REJECTING = "rejects: bad.jsonl\nfrom: people.jsonl\nsteps: [update: {.age: long(.)}]\nto: out.jsonl\n"
TIMES = "parameters: {by: {default: 1, type: long}}\n" + NUMBERS + "steps: [update: {.n: . * $by}]\n"


def button(studio, name):
    return studio.page.get_by_role("button", name=name, exact=True)


def set_parameters(studio, **values):
    studio.click("Parameters")
    for label, text in values.items():
        studio.page.get_by_role("dialog").get_by_label(label.replace("_", " "), exact=True).fill(text)
    studio.click("Apply")
    expect(studio.page.get_by_role("dialog")).to_have_count(0)


def send(studio, text):
    studio.click("Send records")
    studio.page.get_by_label("Records", exact=True).fill(text)
    button(studio, "Send").dblclick()


def expect_state(studio, text):
    expect(studio.results.locator(".live .status")).to_have_text(text)


def rename(studio, file, to):
    studio.page.goto(studio.link)
    button(studio, f"Rename {file}").click()
    studio.page.get_by_label("File name").fill(to)
    button(studio, "Rename").click()
    expect(studio.page.locator(".pipelines")).to_contain_text(to)


def test_a_double_click_or_a_lost_answer_runs_once(studio, opened, tmp_path):
    opened(APPEND)
    button(studio, "Run").dblclick(delay=200)
    expect(studio.results.locator(".run .status")).to_have_text("Complete")
    assert json_lines(tmp_path / "out.jsonl") == PEOPLE

    studio.page.route("**/api/runs?", lambda route: (route.fetch(), route.abort()), times=1)
    studio.click("Run")
    expect(studio.page.locator(".toast")).to_contain_text("does not answer")
    expect(studio.page.get_by_label("History").locator(".complete")).to_have_count(2)
    with studio.page.expect_response("**/api/runs?"):
        studio.click("Run")
    assert len(History().latest(9, below=tmp_path)) == 2


def test_choices_outlast_the_studio_but_a_secret_does_not(studio, opened, tmp_path):
    (tmp_path / "refold.yaml").write_text("profiles: {night: {}}\n")
    flow = "from: people.jsonl\nsteps: [field_selector: {size: length($token)}]\nto: ${to}.jsonl\n"
    opened("parameters: {to: a, token: x}\n" + flow)
    studio.page.get_by_label("Profile", exact=True).select_option("night")
    set_parameters(studio, to="b", token="hunter2", As_of="2024-02-01")
    expect(studio.page.locator(".run-settings")).to_contain_text("to = b · token = *** · as of 2024-02-01")
    assert b"hunter2" not in (state_folder() / "history.sqlite").read_bytes()

    with running_studio(tmp_path) as link, studio.page.context.new_page() as page:
        later = Studio(page, link)
        later.open("p.yaml")
        expect(page.locator(".run-settings")).to_contain_text("Enter token again")
        later.click("Run")
        page.get_by_role("dialog").get_by_label("token").fill("hunter2")
        later.click("Apply")
        later.run()
        expect(later.results).to_contain_text("Profile night · to = b · token = *** · as of 2024-02-01")
        expect(later.results.locator(".inputs")).to_contain_text("people.jsonl")
    assert json_lines(tmp_path / "b.jsonl") == [{"size": 7}] * 2
    assert not (tmp_path / "a.jsonl").exists()


def test_rejects_and_the_report_are_the_runs_own(studio, opened, tmp_path):
    opened(REJECTING, [{"age": f"bad {number}"} for number in range(70)] + [{"age": "1"}] * 99)
    studio.click("Parameters")
    studio.page.get_by_label("Make a data report").check()
    studio.click("Apply")
    studio.run()
    studio.click("Rejects")
    for shown in ("31 to 60", "61 to 70"):
        studio.click("Next")
        expect(studio.page.get_by_role("dialog")).to_contain_text(f"{shown} of 70")
    expect(studio.page.locator("dialog .reject").last).to_contain_text("line 70")
    with studio.page.expect_download() as download:
        studio.click("Download all")
    assert Path(download.value.path()).read_bytes() == (tmp_path / "bad.jsonl").read_bytes()
    studio.click("Close")

    [run] = History().latest(9, below=tmp_path)
    shutil.rmtree(Path(run.data_profile[0]).parent)
    (tmp_path / "other.yaml").write_text(REJECTING)
    refold.load(tmp_path / "other.yaml").run()
    expect(studio.results).to_contain_text("Its rejects have been replaced")
    expect(studio.results).to_contain_text("Its data report has been deleted")


def test_runs_stay_with_a_renamed_pipeline_and_leave_with_a_deleted_one(studio, opened, tmp_path):
    opened(APPEND)
    studio.run()
    rename(studio, "p.yaml", "q.yaml")
    os.rename(tmp_path / "q.yaml", tmp_path / "r.yaml")
    studio.open("r.yaml")
    studio.tab("Runs")
    expect(studio.figure("written")).to_have_text("2")

    studio.page.goto(studio.link)
    button(studio, "Delete r.yaml").click()
    button(studio, "Delete").dblclick()
    expect(studio.page.locator(".home")).to_contain_text("No pipelines yet")
    assert [copy.read_text() for copy in tmp_path.glob("r.yaml*")] == [APPEND]
    opened(APPEND)
    studio.tab("Runs")
    expect(studio.results).to_contain_text("No runs yet")


def test_cancel_ends_a_run_whose_connection_hangs(studio, opened, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(45)
        call = f"socket.create_connection({silent.getsockname()}).recv(1)"
        wait = f"def wait(record):\n    if os.path.exists({str(tmp_path / 'hang')!r}):\n        {call}\n"
        (tmp_path / "slow.py").write_text(f"import os, socket\n{wait}    return record\n")
        opened(APPEND + "steps: [python: {function: 'slow.py:wait'}]\n")
        (tmp_path / "hang").touch()
        studio.click("Run")
        with silent.accept()[0]:
            studio.click("Cancel")
            for state in ("Canceling", "Canceled"):
                expect(studio.results.locator(".run .status")).to_have_text(state)
            (tmp_path / "hang").unlink()
            studio.run()
    assert json_lines(tmp_path / "out.jsonl") == PEOPLE


def test_a_deployment_from_its_start_to_its_deletion(studio, opened, tmp_path):
    file = opened(TIMES + "to: {path: out, format: jsonl, roll_every: 1h}\n")
    expect(button(studio, "Export")).to_be_hidden()
    set_parameters(studio, by="10")
    button(studio, "Deploy").dblclick()
    expect(studio.results).to_contain_text("Deployed with: Profile local · by = 10")
    send(studio, '{"n": 1}\n\n{"n": ')
    expect(studio.page.get_by_role("dialog")).to_contain_text("Line 3 is not one whole JSON record")
    studio.page.get_by_label("Records", exact=True).fill('{"n": 1}\n\n{"n": "x"}')
    studio.click("Send")
    expect(studio.page.get_by_role("dialog")).to_contain_text("Line 3: .n")
    studio.click("Cancel")
    send(studio, '{"n": 1}')
    expect(studio.results.locator("td")).to_have_text(["10"])
    expect(studio.figure("waiting")).to_have_text("1")
    expect(studio.figure("written")).to_have_text("0")

    file.write_text("name: Another\n" + file.read_text())
    expect(studio.results).to_contain_text("Changed since this version was deployed: p.yaml.")
    rename(studio, "p.yaml", "q.yaml")
    expect(studio.page.locator(".last-run")).to_contain_text("Running")
    studio.page.route("**/api/pipelines?", lambda route: route.abort())
    expect(studio.page.locator(".home main")).to_contain_text("does not answer")
    studio.page.unroute("**/api/pipelines?")
    studio.open("q.yaml")
    studio.click("Deploy")
    expect(studio.figure("written")).to_have_text("1")
    button(studio, "Stop").dblclick(delay=200)
    expect_state(studio, "Stopped")
    send(studio, '{"n": 2}')
    expect(studio.figure("behind")).to_have_text("1")
    studio.click("Resume")
    expect(studio.figure("read")).to_have_text("2")

    studio.page.route("**/deployments?", lambda route: route.abort())
    expect_state(studio, "No answer")
    studio.page.unroute("**/deployments?")
    studio.page.goto(studio.link)
    button(studio, "Delete q.yaml").click()
    button(studio, "Delete").click()
    expect(studio.page.locator(".home")).to_contain_text("No pipelines yet")
    assert in_files(tmp_path / "out") == numbers(10, 20)


def test_a_deployment_on_kafka_stops_and_comes_back_as_it_was(browser, tmp_path, kafka_server):
    kafka = pytest.importorskip("confluent_kafka")
    prefix = uuid4().hex
    topics = {name: {"name": f"{prefix}.{name}"} for name in ("numbers", "out")}
    connection = {"servers": kafka_server, "group": prefix, "timeout": "60s", "topics": topics}
    (tmp_path / "refold.yaml").write_text(
        json.dumps({"profiles": {"plant": {"connections": {"kafka": connection}}}})
    )
    (tmp_path / "p.yaml").write_text(TIMES + "to: {stream: out}\n")
    producer = kafka.Producer({"bootstrap.servers": kafka_server})

    def produce(value):
        producer.produce(f"{prefix}.numbers", json.dumps({"n": value}))
        producer.flush(60)

    with running_studio(tmp_path) as link, browser.new_page() as page:
        studio = Studio(page, link)
        studio.open("p.yaml")
        page.get_by_label("Profile", exact=True).select_option("plant")
        studio.click("Deploy")
        expect(studio.results).to_contain_text("Deployed with: Profile plant")
        produce(1)
        expect(studio.results.locator("td")).to_have_text(["1"])
        studio.click("Stop")
        expect_state(studio, "Stopped")
        produce(2)
        expect(studio.figure("behind")).not_to_have_text("0")
        expect(studio.figure("read")).to_have_text("1")
    with running_studio(tmp_path) as link, browser.new_page() as page:
        studio = Studio(page, link)
        studio.open("p.yaml")
        studio.tab("Live")
        expect_state(studio, "Stopped")
        studio.click("Resume")
        expect(studio.results.locator("td")).to_have_text(["2", "1"])
        expect(studio.figure("written")).to_have_text("2")
        studio.click("Remove the deployment")
        studio.click("Remove")
        expect(studio.results).to_contain_text("Not deployed")
