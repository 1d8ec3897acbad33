import json

import fastavro
import pyarrow.parquet as pq
import pytest

import refold
from refold.errors import PipelineError, RunError
from refold.files.output.site import Site
from refold.streams.checkpoint import Checkpoint
from support.pipelines import pipeline_of
from support.server import client_of
from support.streams import (
    NUMBERS,
    deploy,
    eventually,
    fail_once,
    in_files,
    numbers,
    push,
    read,
    save,
    status,
)

COPY = NUMBERS + "to: {stream: out}\n"


def test_a_record_that_fails_a_step_is_kept_and_the_rest_go_on(tmp_path):
    steps = "steps: [update: {.text: long(.)}, expect: .text > 0]\n"
    save(
        tmp_path,
        "name: Some texts\nfrom: {stream: texts, schema: {text: string}}\n" + steps + "to: {stream: out}",
    )
    with client_of(tmp_path) as client:
        push(client, "texts", [{"text": text} for text in ["1", "n/a", "-3", "4", "-5"]])
        assert read(client, "out", 2) == [{"text": 1}, {"text": 4}]
        rejects = read(client, status(client, rejected=3)["rejects"])
    assert [(bad["file"], bad["number"], bad["step"], bad["record"]) for bad in rejects] == [
        ("stream texts", 1, "update", {"text": "n/a"}),
        ("stream texts", 2, "expect", {"text": -3}),
        ("stream texts", 4, "expect", {"text": -5}),
    ]
    assert "n/a" in rejects[0]["reason"]


def test_join_with_a_file_union_and_a_chain_of_pipelines(tmp_path):
    save(tmp_path, "key,word\n1,one\n2,two\n", "words.csv")
    flows = """
    flows:
      words: {from: words.csv}
      more: {from: {stream: more, schema: {n: long}}}
      main:
        from: {stream: numbers, schema: {n: long}}
        steps: [union: more, join: {with: words, how: left, match: {.n: .key}}, field_selector: [.word]]
        to: {stream: words}
    """
    save(tmp_path, flows)
    save(tmp_path, "from: {stream: words, schema: {word: string}}\nto: {stream: out}", "second.yaml")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(2, 9))
        read(client, "out", 2)
        push(client, "more", numbers(1))
        assert [record["word"] for record in read(client, "out", 3)] == ["two", None, "one"]


def test_a_stream_is_written_with_the_schema_that_its_target_declares(tmp_path):
    save(tmp_path, "name: copy\n" + NUMBERS + "to: {stream: out, schema: {note: string, n: int}}")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(2**40, 1))
        assert read(client, "out", 1) == [{"note": None, "n": 1}]
        assert [bad["record"] for bad in read(client, "copy.rejects")] == numbers(2**40)


def test_an_edit_takes_effect_on_deploy_and_keeps_the_position(tmp_path):
    save(tmp_path, COPY)
    with client_of(tmp_path) as client:
        save(tmp_path, COPY + "steps: [update: {.m: 1}]")
        refused = deploy(client)
        assert (refused.status_code, "pipeline.yaml:3:" in refused.json()["detail"]) == (400, True)
        push(client, "numbers", numbers(1))
        read(client, "out", 1)
        save(tmp_path, COPY + "steps: [update: {.n: . * 10}]")
        assert deploy(client).json()["position"] == {"numbers": 1}
        push(client, "numbers", numbers(2))
        assert read(client, "out", 2) == numbers(1, 20)


def test_a_new_pipeline_is_deployed_and_a_moved_one_keeps_its_position(tmp_path):
    with client_of(tmp_path) as client:
        save(tmp_path, "name: copy\n" + COPY)
        assert deploy(client).json()["state"] == "running"
        push(client, "numbers", numbers(1))
        read(client, "out", 1)
    (tmp_path / "pipeline.yaml").rename(tmp_path / "moved.yaml")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(2))
        status(client, "moved.yaml", lag={"numbers": 0})
        assert read(client, "out") == numbers(1, 2)


def test_pipelines_with_mistakes_do_not_stop_the_others(tmp_path):
    save(tmp_path, COPY)
    save(tmp_path, NUMBERS + "steps: [sort: .n]\nto: {stream: sorted}", "wrong.yaml")
    save(tmp_path, "from: {stream: [", "unreadable.yaml")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1))
        assert read(client, "out", 1) == numbers(1)
        assert "no end" in status(client, "wrong.yaml", state="failed", lag={"numbers": 1})["error"]
        assert "unreadable.yaml:1" in status(client, "unreadable.yaml", state="failed")["error"]
        save(tmp_path, NUMBERS + "to: {stream: sorted}", "wrong.yaml")
        deploy(client, "wrong.yaml").raise_for_status()
        assert read(client, "sorted", 1) == numbers(1)


def test_an_empty_mode_counts_as_not_given(tmp_path):
    save(tmp_path, NUMBERS + "to: {path: out, format: jsonl, mode: , single_file: , roll_every: 1ms}")
    with client_of(tmp_path) as client:
        deploy(client).raise_for_status()
        push(client, "numbers", numbers(1))
        status(client, written=1)
    assert in_files(tmp_path / "out") == numbers(1)


def test_a_second_server_is_refused(tmp_path):
    save(tmp_path, COPY)
    with client_of(tmp_path), pytest.raises(RunError, match="another server"):
        client_of(tmp_path)


def test_files_roll_by_count_and_partition_and_at_the_end(tmp_path):
    targets = """
    steps: [add: {odd: .n % 2}]
    to:
      - {path: counted, format: csv, max_records_per_file: 2, roll_every: 1h}
      - {path: split, format: parquet, partition_by: odd, roll_every: 1h}
      - {path: out/named.avro, roll_every: 1h}
    """
    save(tmp_path, "    " + NUMBERS + targets)
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, 2, 3))
        status(client, lag={"numbers": 0}, waiting=6)
        assert not (tmp_path / "split").exists()
    assert [path.read_text().split() for path in sorted(tmp_path.glob("counted/*.csv"))] == [
        ["n,odd", "1,1", "2,0"],
        ["n,odd", "3,1"],
    ]
    assert [
        pq.ParquetFile(path).read()["n"].to_pylist() for path in sorted(tmp_path.glob("split/odd=*/*"))
    ] == [[2], [1, 3]]
    for source in ("out/named-*.avro", "counted"):
        assert refold.select(str(tmp_path / source), {"n": ".n"}).to_pylist() == numbers(1, 2, 3)


def test_avro_types_survive_the_wait_in_a_window_and_for_a_file(tmp_path):
    colour = {"type": "enum", "name": "Colour", "symbols": ["RED"]}
    fields = {
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "tags": {"type": "map", "values": ["long", colour, {"type": "array", "items": "string"}]},
    }
    schema = {
        "type": "record",
        "name": "Event",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }
    save(tmp_path, json.dumps(schema), "event.avsc")
    steps = "steps: [time_window: {time: .at, size: 1d, fields: {tags: first(.tags)}}]\n"
    save(tmp_path, "from: {stream: events, schema: event.avsc}\n" + steps + "to: {path: out, format: avro}")
    tags = {"a": 1, "b": "RED", "c": ["x"]}
    for day in (1, 2):
        with client_of(tmp_path) as client:
            push(client, "events", [{"at": f"2024-01-0{day}T00:00:00Z", "tags": tags}])
            status(client, lag={"events": 0}, rejected=0)
    (path,) = tmp_path.glob("out/*.avro")
    with path.open("rb") as stream:
        reader = fastavro.reader(stream)
        assert [record["tags"] for record in reader] == [tags]
    assert "Colour" in json.dumps(reader.writer_schema)


def test_a_broken_destination_is_lag_and_an_error_until_it_is_mended(tmp_path):
    save(tmp_path, NUMBERS + "to: {path: out/files, format: jsonl, roll_every: 1ms}")
    with client_of(tmp_path) as client:
        status(client, state="running")
        (tmp_path / "out").write_text("a file, where the folder should be")
        push(client, "numbers", numbers(1))
        assert "cannot write" in status(client, state="retrying", waiting=1)["error"]
        push(client, "numbers", numbers(2, 3))
        status(client, lag={"numbers": 2})
        save(tmp_path, NUMBERS + "to: {path: elsewhere, format: jsonl, roll_every: 1ms}")
        deploy(client).raise_for_status()
        status(client, state="running", error=None, lag={"numbers": 0}, waiting=0)
    assert in_files(tmp_path / "elsewhere") == numbers(1, 2, 3)


@pytest.mark.parametrize("to", ["{path: out, format: jsonl", "{path: out/named.jsonl"])
@pytest.mark.parametrize(("owner", "name"), [(Site, "write_plan"), (Site, "apply"), (Checkpoint, "clear")])
def test_a_failure_before_or_after_the_commit_repeats_nothing(tmp_path, monkeypatch, to, owner, name):
    save(tmp_path, NUMBERS + f"to: {to}, roll_every: 1ms}}")
    failures = fail_once(monkeypatch, owner, name)
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, 2))
        eventually(lambda: not failures)
        push(client, "numbers", numbers(3))
        status(client, lag={"numbers": 0}, waiting=0)
    assert in_files(tmp_path / "out") == numbers(1, 2, 3)
    assert not list(tmp_path.glob("out/.*"))


def test_files_roll_on_hdfs(tmp_path, hdfs_cluster):
    folder = f"{hdfs_cluster.url}/streams/numbers"
    save(tmp_path, NUMBERS + f"to: {{path: '{folder}', format: avro, max_records_per_file: 2}}")
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, 2, 3))
        status(client, lag={"numbers": 0}, waiting=0, state="running")
    assert refold.select(folder, {"n": ".n"}).to_pylist() == numbers(1, 2, 3)


def test_a_preview_shows_the_latest_records(tmp_path):
    save(tmp_path, COPY + "steps: [filter: .n > 2]")
    pipeline = refold.load(tmp_path / "pipeline.yaml")
    assert pipeline.preview().before.num_rows == 0
    with client_of(tmp_path) as client:
        push(client, "numbers", numbers(1, 2, 3))
        preview = pipeline.preview(sample=2)
        (reader,) = client.app.state.streams.samples(pipeline.graph(), 2).values()
    assert preview.before.to_pylist() == reader.table.to_pylist() == numbers(2, 3)
    assert preview.after.to_pylist() == numbers(3)


@pytest.mark.parametrize(
    ("steps", "to", "message"),
    [
        ("[sort: .n]", "{stream: out}", "`sort` needs all the records"),
        ("[limit: 3]", "{stream: out}", "`limit` needs all the records"),
        ("[distinct: .n]", "{stream: out}", "`distinct` needs all the records"),
        ("[aggregate: {fields: {c: count()}}]", "{stream: out}", "use `time_window`"),
        ("[expect: {unique: .n}]", "{stream: out}", "not to `unique`"),
        ("[union: table]", "{stream: out}", "cannot mix a stream"),
        ("[join: {with: table, how: full, match: {.n: .k}}]", "{stream: out}", "a full join"),
        ("[join: {with: other, match: {.n: .m}}]", "{stream: out}", "cannot be a stream"),
        ("[]", "{stream: numbers}", "go round for ever"),
        ("[]", "{stream: out, format: avro}", "`format` does not apply"),
        ("[]", "{stream: out, schema: {m: long}}", "no place for .n"),
        ("[]", "{stream: out, schema: {n: {a: long}}}", "do not fit the schema"),
        ("[]", "{stream: ../out}", "a stream's name has"),
        ("[]", "{path: out.csv, mode: overwrite}", "one new file after another"),
        ("[]", "{path: out.csv, roll_every: soon}", "a length of time"),
        ("[]", "{stream: out}", "no stream leads to this destination"),
    ],
)
def test_check_refuses_what_cannot_stream(steps, to, message):
    pipeline = pipeline_of(f"""
        flows:
          table: {{from: {{inline: [{{k: 1}}]}}, to: table.csv}}
          other: {{from: {{stream: other, schema: {{m: long}}}}, to: {{stream: copy}}}}
          main: {{from: {{stream: numbers, schema: {{n: long}}}}, steps: {steps}, to: {to}}}
    """)
    with pytest.raises(PipelineError, match=message) as raised:
        pipeline.check()
    assert all(found.place for found in raised.value.mistakes)
