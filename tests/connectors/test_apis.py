import io
import json
import pickle
import time
import zipfile
from base64 import b64encode
from contextlib import nullcontext
from urllib.parse import parse_qsl, urlsplit

import pytest

from avpath.arrow.needs import EVERYTHING
from refold.connectors.files import http
from refold.errors import PipelineError, RunError
from refold.files.web import WebFiles
from refold.plugins.endpoint import Context
from refold.plugins.source_conformance import SourceConformance
from refold.runs.history.recording import RunRequest
from refold.server.confinement import ForbiddenPathError, confine
from support.pipelines import json_lines, pipeline_of, refold

WAYS = ["{cursor: .meta.next, query: after}", "{url: .meta.url}", "{number: page}", "{offset: skip}"]


class Api:
    """Two records to a page, in every way at once. No two replies are the same."""

    def __init__(self, serve):
        self.records = [
            {"id": number, "at": f"2026-01-{number + 1:02}T00:00:00+01:00"} for number in range(9)
        ]
        self.asked, self.faults, self.first_page = [], {}, 1
        self.host = serve(self.answer)
        self.url = f"http://{self.host}/items"

    def answer(self, exchange):
        self.asked.append(exchange)
        if fault := self.faults.pop(len(self.asked), None):
            return exchange.send(*fault)
        query = dict(parse_qsl(urlsplit(exchange.path).query))
        start = int(query.get("after", "").removeprefix("a+b&c=/") or query.get("skip", 0))
        start += 2 * (int(query.get("page", self.first_page)) - self.first_page)
        found = [record for record in self.records if record["at"] >= query.get("from", "")]
        more = {"next": f"a+b&c=/{start + 2}", "url": f"?skip={start + 2}"} if start + 2 < len(found) else {}
        reply = {"data": found[start : start + 2], "meta": more, "request": len(self.asked)}
        return exchange.send(200, json.dumps(reply).encode())


@pytest.fixture
def api(serve):
    return Api(serve)


def pipeline(api, folder, pages=WAYS[0], query="", more="records: .data", **connection):
    (folder / "refold.yaml").write_text(
        json.dumps({"profiles": {"local": {"connections": {api.host: {"retries": 1, **connection}}}}})
    )
    source = f"{{path: '{api.url}{query}', pages: {pages}, {more}}}"
    return pipeline_of(f"from: {source}\nto: {{path: out.jsonl, mode: append}}", folder)


@pytest.mark.parametrize(("pages", "requests"), list(zip(WAYS, [5, 5, 6, 6], strict=True)))
def test_each_way_fetches_each_page_once(api, tmp_path, pages, requests):
    api.records[-1]["late"] = True
    pipeline(api, tmp_path, pages, "?page=1" * ("page" in pages)).run()
    assert json_lines(tmp_path / "out.jsonl") == [{"late": None} | record for record in api.records]
    assert len(api.asked) == requests


@pytest.mark.parametrize("first_page", [0, 1])
def test_pages_are_numbered_from_where_the_api_starts(api, tmp_path, first_page):
    api.first_page = first_page
    pipeline(api, tmp_path, "{number: page}").run()
    assert json_lines(tmp_path / "out.jsonl") == api.records


@pytest.mark.parametrize("zero", [(200, b'[{"id": 1, "seen": 2}]'), (200, b"[]"), (400, b"no such page")])
def test_a_first_page_that_changes_is_not_taken_twice(serve, tmp_path, zero):
    replies = {"/a": (200, b'[{"id": 1, "seen": 0}]'), "/a?page=1": (200, b'[{"id": 1, "seen": 1}]')}
    replies |= {"/a?page=0": zero, "/a?page=2": (200, b"[]")}
    host = serve(lambda exchange: exchange.send(*replies[exchange.path]))
    text = f"from: {{path: 'http://{host}/aQUERY', pages: {{number: page}}}}\nto: o.jsonl"
    with pytest.raises(RunError, match=r"as in \?page=1"):
        pipeline_of(text.replace("QUERY", ""), tmp_path).run()
    pipeline_of(text.replace("QUERY", "?page=1"), tmp_path).run()
    assert json_lines(tmp_path / "o.jsonl") == [{"id": 1, "seen": 1}]


def test_the_command_line_takes_pages(api):
    done = refold("select", api.url, "id=id", "--in", "records=.data", "--in", f"pages={WAYS[0]}")
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == list(range(9))
    assert len(api.asked) == 5


def test_csv_pages_are_counted_too(serve, tmp_path):
    bodies = {"/a.csv": b"n\n1\n2\n", "/a.csv?skip=2": b"n\n3\n", "/a.csv?skip=3": b"n\n"}
    host = serve(lambda exchange: exchange.send(200, bodies[exchange.path]))
    pipeline_of(
        f"from: {{path: 'http://{host}/a.csv', pages: {{offset: skip}}}}\nto: o.jsonl", tmp_path
    ).run()
    assert json_lines(tmp_path / "o.jsonl") == [{"n": 1}, {"n": 2}, {"n": 3}]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ('.link{.relation === "next"}[0].url', None),
        ('.link{.relation === "next"}[0].uri', r"did you mean .*\[0\]\.url\?"),
        ('.link{.rel === "next"}[0].url', "no element has the field"),
        (".link.url", r"did you mean \.link\[0\]\.url"),
        (".link[-1].urll", r"did you mean \.link\[-1\]\.url\?"),
        (".links[-1].url", r"did you mean \.link\[-1\]\.url\?"),
    ],
)
def test_the_next_address_among_links(serve, tmp_path, path, cause):
    links = [{"relation": "self", "url": "/a"}, {"relation": "next", "url": "/b"}]
    replies = {"/a": {"link": links, "entry": [{"n": 1}]}, "/b": {"link": links[:1], "entry": [{"n": 2}]}}
    host = serve(lambda exchange: exchange.send(200, json.dumps(replies[exchange.path]).encode()))
    source = f"{{path: 'http://{host}/a', records: .entry, pages: {{url: '{path}'}}}}"
    with pytest.raises(RunError, match=cause) if cause else nullcontext():
        pipeline_of(f"from: {source}\nto: out.jsonl", tmp_path).run()
        assert json_lines(tmp_path / "out.jsonl") == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("path", ['.link{.relation === "next"}[0].url', ".link[-1].url"])
def test_a_lone_link_leads_on_like_an_array_of_one(serve, tmp_path, path):
    links = {"/1": [{"relation": "next", "url": "/2"}], "/2": {"relation": "next", "url": "/3"}, "/3": []}

    def reply(exchange):
        exchange.send(
            200, json.dumps({"link": links[exchange.path], "entry": [{"at": exchange.path}]}).encode()
        )

    source = f"{{path: 'http://{serve(reply)}/1', records: .entry, pages: {{url: '{path}'}}}}"
    pipeline_of(f"from: {source}\nto: out.jsonl", tmp_path).run()
    assert [record["at"] for record in json_lines(tmp_path / "out.jsonl")] == list(links)


def test_an_empty_array_at_an_address_with_no_ending(serve, tmp_path):
    host = serve(lambda exchange: exchange.send(200, b"[\n\n]\n"))
    pipeline_of(f"from: http://{host}/issues\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == []


def test_the_last_record_may_be_the_cursor(serve, tmp_path):
    bodies = {"/a": b'[{"id": 1}, {"id": 2}]', "/a?after=2": b"[]"}
    host = serve(lambda exchange: exchange.send(200, bodies[exchange.path]))
    source = f"{{path: 'http://{host}/a', pages: {{cursor: '[-1].id', query: after}}}}"
    pipeline_of(f"from: {source}\nto: out.jsonl", tmp_path).run()
    assert json_lines(tmp_path / "out.jsonl") == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize(
    ("pages", "more", "cause"),
    [
        ("{cursor: .meta.nxt, query: after}", "records: .data", r"did you mean \.meta\.next\?"),
        ("{cursor: .token, query: after}", "records: .data", r"did you mean \.meta\.next\?"),
        ("{cursor: .meta, query: after}", "records: .data", "neither text nor a number"),
        ("{cursor: .meta.next, query: wrong}", "records: .data", "read before"),
        ("{number: wrong}", "records: .data", "same records as page 1"),
        ("{offset: wrong}", "records: .data", "same records as page 1"),
        ("{number: page}", "", "`records: .data`"),
    ],
)
def test_a_way_that_does_not_fit_the_api_is_an_error(api, tmp_path, pages, more, cause):
    with pytest.raises(RunError, match=cause):
        pipeline(api, tmp_path, pages, more=more).run()
    assert len(api.asked) <= 3
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize(
    ("pages", "more", "cause"),
    [
        ("{cursor: next, query: after}", "", r"did you mean \.next\?"),
        ("{cursor: .next}", "", "go together"),
        ("{numbr: page}", "", "did you mean number"),
        (WAYS[0], "sinse: from", "did you mean since"),
        (WAYS[0], "format: csv", "replies in JSON"),
    ],
)
def test_a_mistake_shows_before_any_request(api, tmp_path, pages, more, cause):
    with pytest.raises(PipelineError, match=cause):
        pipeline(api, tmp_path, pages, more=more).check()
    assert not api.asked


@pytest.mark.parametrize("fault", [(404,), (400,), (200, b"<html>Sign in</html>"), (200, b'{"error": 1}')])
@pytest.mark.parametrize("pages", WAYS)
def test_a_failed_page_fails_the_run(api, tmp_path, pages, fault):
    api.faults[5] = fault
    with pytest.raises(RunError, match="page 5"):
        pipeline(api, tmp_path, pages).run()
    assert not (tmp_path / "out.jsonl").exists()


def test_a_preview_fetches_few_pages(api, tmp_path):
    api.records *= 50
    preview = pipeline(api, tmp_path).preview()
    assert (len(preview.after), preview.is_sample, len(api.asked)) == (6, True, 4)


def test_so_does_one_that_follows_links(serve, tmp_path):
    asked = []

    def answer(exchange):
        asked.append(exchange.path)
        exchange.send(200, b'[{"n": 1}]', {"Link": f"</{len(asked)}>; rel=next"})

    preview = pipeline_of(f"from: http://{serve(answer)}/a\nto: out.jsonl", tmp_path).preview()
    assert (len(preview.after), len(asked)) == (3, 4)


def test_the_members_of_an_archive_are_no_pages(serve, tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv", "c.json"):
            archive.writestr(name, "n\n1\n")
    host = serve(lambda exchange: exchange.send(200, packed.getvalue()))
    with pytest.raises(PipelineError, match="differ in format"):
        pipeline_of(f"from: http://{host}/a.zip\nto: out.jsonl", tmp_path).run()


def test_it_pauses_as_the_server_and_the_connection_ask(api, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    api.faults[2] = (429, b"", {"Retry-After": "7"})
    pipeline(api, tmp_path, requests_per_second=0.001).run()
    assert json_lines(tmp_path / "out.jsonl") == api.records
    assert 7 in pauses
    assert sum(900 < seconds <= 1000 for seconds in pauses) == len(api.asked) - 1


@pytest.mark.parametrize("by_redirect", [False, True])
def test_credentials_stay_with_their_server(api, serve, tmp_path, monkeypatch, by_redirect):
    monkeypatch.setenv("KEY", "s3cr3t")
    other = Api(serve)
    reply = json.dumps({"data": [], "meta": {"url": other.url}}).encode()
    api.faults[1] = (302, b"", {"Location": other.url}) if by_redirect else (200, reply)
    signed = {"user": "ann", "password": "${env:KEY}", "headers": {"X-Api-Key": "${env:KEY}"}}
    pipeline(api, tmp_path, "{url: .meta.url}", **signed).run()
    assert api.asked[0].headers["Authorization"] == f"Basic {b64encode(b'ann:s3cr3t').decode()}"
    assert api.asked[0].headers["X-Api-Key"] == "s3cr3t"
    assert [(each.headers["Authorization"], each.headers["X-Api-Key"]) for each in other.asked] == [
        (None, None)
    ] * 5


def test_a_key_shows_in_no_error_and_no_file(api, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t")
    api.faults[1] = (401, b"no such key: s3cr3t")
    with pytest.raises(RunError, match=r"no such key: \*\*\*"):
        pipeline(api, tmp_path, headers={"X-Api-Key": "Key ${env:KEY}"}).run()
    with pytest.raises(PipelineError, match="X-Api-Key holds a secret"):
        pipeline(api, tmp_path, headers={"X-Api-Key": "s3cr3t"}).run()


@pytest.mark.parametrize("types", ["", ", types: {.id: long}"])
def test_a_cursor_asks_only_for_what_is_new(api, tmp_path, types):
    load = pipeline(api, tmp_path, more=f"records: .data, incremental: .at, since: from{types}")
    load.run()
    last = api.records[-1]["at"]
    api.records += [{"id": 20, "at": last}, {"id": 21, "at": "2026-02-01T00:00:00+01:00"}]
    api.asked.clear()
    load.run()
    assert [dict(parse_qsl(urlsplit(each.path).query))["from"] for each in api.asked] == [last, last]
    load.run()
    assert json_lines(tmp_path / "out.jsonl") == api.records


def test_a_request_cannot_point_an_api_at_another_server(api, serve, tmp_path):
    other = Api(serve)
    pipeline(api, tmp_path)
    text = f"parameters: {{url: '{api.url}'}}\nfrom: {{path: '${{url}}', pages: {WAYS[1]}}}\nto: out.jsonl"
    confine(pipeline_of(text, tmp_path), RunRequest(parameters={"url": api.url}), tmp_path)
    with pytest.raises(ForbiddenPathError):
        confine(pipeline_of(text, tmp_path), RunRequest(parameters={"url": other.url}), tmp_path)
    assert not api.asked + other.asked


class TestApi(SourceConformance):
    cursor = "at"

    @pytest.fixture
    def reader(self, api):
        options = {"records": ".data", "pages": {"offset": "skip"}}
        return WebFiles(path=api.url, options=options).open(Context(), None)

    @pytest.fixture
    def records(self, api):
        return api.records

    def test_another_process_needs_no_request(self, api, reader):
        sent = pickle.dumps((reader, list(reader.splits(EVERYTHING, size=1000))))
        http._downloads.clear()
        api.asked.clear()
        copy, splits = pickle.loads(sent)
        assert sum(1 for split in splits for _ in copy.chunks(split, EVERYTHING)) == 5
        assert not api.asked
