"""In the browser: profiles and connections are made in the page, and lead to real servers."""

import json
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from support.daemons import free_port, program
from support.studio import PEOPLE, expect_yaml

PIPELINE = "from: people.jsonl\nto: out.jsonl\n"


def form(studio):
    return studio.page.get_by_role("dialog").last


def fill(studio, **settings):
    for key, value in settings.items():
        form(studio).get_by_label(key.replace("_", " ").capitalize(), exact=True).first.fill(str(value))


def verdict(studio):
    studio.click("Test", form(studio))
    return form(studio).get_by_role("status")


def begin_connection(studio, kind, **settings):
    """In a new profile, `lab`."""
    studio.click("Connections")
    studio.click("New profile")
    fill(studio, name="lab", threads=1)
    expect(verdict(studio)).to_have_text("The local engine ran a record.")
    studio.click("Save", form(studio))
    studio.click("New connection", studio.page.get_by_label("Profile lab"))
    form(studio).get_by_label("Kind").select_option(kind)
    fill(studio, **settings)


def write_through_it(studio, path, table=None):
    studio.click("Save", form(studio))
    expect(studio.page.get_by_role("dialog")).to_have_count(1)
    studio.click("Close")
    studio.page.get_by_label("Profile", exact=True).select_option("lab")
    studio.select("main.to")
    studio.fill("Path", path)
    if table:
        studio.fill("Table", table)
    studio.run()


def read_back(studio, *names):
    studio.select("main.from")
    studio.click("Browse")
    for name in names:
        studio.click(name, form(studio))
    expect(studio.results).to_contain_text("Lima")


def test_s3(s3_server, studio, opened, tmp_path):
    opened(PIPELINE)
    bucket, own = s3_server.new_bucket(), s3_server.settings
    settings = {"endpoint": own["endpoint"], "region": own["region"], "secret_key": "REFOLD_TEST_S3_SECRET"}
    begin_connection(studio, "s3", name=bucket, access_key="nobody", **settings)
    expect(verdict(studio)).to_contain_text("InvalidAccessKeyId")
    fill(studio, access_key=own["access_key"], secret_key="NOT_SET")
    expect(verdict(studio)).to_contain_text("NOT_SET is not set")
    fill(studio, secret_key="hunter2")
    studio.click("Save", form(studio))
    expect(form(studio).locator(".secret").first).to_contain_text("the name of an environment variable")
    fill(studio, **settings)
    expect(verdict(studio)).to_have_text(f"s3://{bucket}/ answers.")
    write_through_it(studio, f"s3://{bucket}/day/people.jsonl")
    stored = s3_server.client.get_object(Bucket=bucket, Key="day/people.jsonl")["Body"].read()
    assert list(map(json.loads, stored.splitlines())) == PEOPLE
    assert "secret_key: ${env:REFOLD_TEST_S3_SECRET}" in (tmp_path / "refold.yaml").read_text()
    read_back(studio, f"s3://{bucket}/", "day", "people.jsonl")


def test_postgresql(postgres_server, studio, opened):
    opened(PIPELINE)
    database = postgres_server.new_database()
    settings = postgres_server.settings | {"password": "REFOLD_TEST_POSTGRES_PASSWORD"}
    begin_connection(studio, "postgresql", name="shop", **settings | {"user": "nobody"})
    expect(verdict(studio)).to_contain_text('password authentication failed for user "nobody"')
    fill(studio, **settings)
    expect(verdict(studio)).to_have_text("postgresql://shop/ answers.")
    write_through_it(studio, f"postgresql://shop/{database}", "people")
    assert postgres_server.query(database, "SELECT * FROM people ORDER BY id") == PEOPLE
    read_back(studio, "postgresql://shop/", database, "people")
    expect(studio.field("Table")).to_have_value("people")


def test_hdfs(hdfs_cluster, studio, opened, tmp_path):
    opened(PIPELINE)
    address, user = f"127.0.0.1:{hdfs_cluster.port}", hdfs_cluster.superuser
    begin_connection(studio, "hdfs", name="warehouse", namenodes=address, user=user)
    expect(verdict(studio)).to_have_text("hdfs://warehouse/ answers.")
    write_through_it(studio, f"hdfs://warehouse/{tmp_path.name}/people.jsonl")
    with urlopen(
        f"http://{address}/webhdfs/v1/{tmp_path.name}/people.jsonl?op=OPEN&user.name={user}"
    ) as file:
        assert list(map(json.loads, file)) == PEOPLE
    read_back(studio, "hdfs://warehouse/", tmp_path.name, "people.jsonl")


def test_kafka(kafka_server, studio, opened):
    opened(PIPELINE)
    begin_connection(studio, "kafka", servers=f"127.0.0.1:{free_port()}")
    form(studio).get_by_text("Advanced").click()
    fill(studio, timeout="1s")
    expect(verdict(studio)).to_contain_text("Connection refused")
    fill(studio, servers=kafka_server, timeout="30s")
    expect(verdict(studio)).to_have_text("The brokers answer.")


def test_fsspec_before_there_is_a_pipeline(studio):
    studio.page.goto(studio.link)
    begin_connection(studio, "fsspec", name="memroy")
    url = form(studio).get_by_label("URL to test")
    url.fill("memroy://bucket/")
    expect(verdict(studio)).to_contain_text("did you mean memory")
    fill(studio, name="memory")
    url.fill("memory://bucket/")
    expect(verdict(studio)).to_have_text("The server answers, but has nothing at memory://bucket/.")


def test_a_spark_profile(studio, opened):
    pytest.importorskip("pyspark")
    program("java")
    opened(PIPELINE)
    studio.click("Connections")
    studio.click("New profile")
    form(studio).get_by_label("Engine").select_option("spark")
    fill(studio, name="cluster")
    verdict(studio)
    expect(form(studio).get_by_label("Master")).to_have_attribute("aria-invalid", "true")
    fill(studio, master="local[1]")
    expect(verdict(studio)).to_have_text("The spark engine ran a record.", timeout=180_000)


@pytest.mark.parametrize(("path", "table"), [("shop.sqlite", "people"), ("iceberg://lake", "shop.people")])
def test_a_table_is_merged_into_and_found_again(studio, opened, path, table):
    opened(PIPELINE)
    studio.select("main.to")
    studio.fill("Path", path)
    studio.fill("Table", table)
    studio.choose("Mode", "merge")
    studio.fill("Key", ".id")
    expect_yaml(
        studio,
        f"from: people.jsonl\nto:\n  path: {path}\n  table: {table}\n  mode: merge\n  key:\n    - .id\n",
    )
    studio.run()
    studio.select("main.from")
    studio.click("Browse")
    studio.page.get_by_label("Path or URL").fill(path)
    studio.click("Open folder")
    studio.click(table, form(studio))
    expect(studio.field("Table")).to_have_value(table)
    expect(studio.results).to_contain_text("Lima")


def test_an_api_gets_its_pages_and_types_in_the_form(studio, opened, tmp_path):
    replies = {
        "first.json": {"items": [{"zip": 1}], "next": "last.json"},
        "last.json": {"items": [{"zip": 2}]},
    }
    for name, reply in replies.items():
        (tmp_path / name).write_text(json.dumps(reply))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/first.json"
            opened(f"from:\n  path: {url}\n  records: .items\nto: out.jsonl\n")
            for label, text in {"Url": ".next", "Field": ".zip", "Type": "string"}.items():
                studio.fill(label, text)
            studio.page.keyboard.press("Tab")
            expect(studio.results.locator(".value")).to_have_text(['"1"', '"2"'])
        finally:
            server.shutdown()
