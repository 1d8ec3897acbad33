import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import refold
from refold.base.redaction import is_secret_name
from refold.runs.history.store import History
from support.history import command, put, saved
from support.pipelines import refold as run_command

COPY = "from: {inline: [{a: 1}]}\nto: out.jsonl\n"


@pytest.mark.parametrize(
    "name",
    "secret_key access_key db_pass password_prod dbPassword PGPASSWORD apiKeyV2 dbPass token_2 pwd".split(),  # noqa: SIM905
)
def test_a_secret_word_counts_anywhere_in_a_name(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ["sort_key", "passenger", "bypass", "author", "max_tokens", "secretary"])
def test_other_names_are_no_secrets(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize("source", ["in-${pin}.jsonl", "missing-${pin}.jsonl"])
def test_a_marked_value_is_nowhere_in_the_history(tmp_path, home, source):
    put(tmp_path / "in-s3cr3t.jsonl", {"a": 1})
    parameters = "parameters: {pin: {secret: true}, pass_mark: {default: 50, secret: false}}"
    pipeline = saved(tmp_path, f"{parameters}\nfrom: {source}\nto: out-${{pin}}.jsonl")
    run_command("run", pipeline.origin, "--set=pin=s3cr3t")
    assert b"s3cr3t" not in (home / "history.sqlite").read_bytes()
    record = History().get(1)
    assert (record.parameters, record.withheld) == ({"pin": "***", "pass_mark": "50"}, ["pin"])


def test_a_marked_default_is_not_exported(tmp_path):
    pipeline = saved(tmp_path, COPY + "parameters: {pin: {default: abc, secret: true}}")
    with pytest.raises(refold.PipelineError, match="default of the parameter 'pin'"):
        command("export", pipeline.origin)


def test_only_the_owner_can_read_the_history_and_data_profiles(tmp_path, home):
    home.chmod(0o755)
    pipeline = saved(tmp_path, COPY)
    private = [home / "history.sqlite", home / "data-profiles"]
    for _ in range(2):
        pipeline.run(profile_data=True)
        assert {path.stat().st_mode & 0o077 for path in [*private, *private[1].rglob("*")]} == {0}
        for path in private:
            path.chmod(0o755)  # as the first release left them


def test_retention_removes_only_that_pipelines_runs_and_their_data_profiles(tmp_path, home):
    pipeline, other = saved(tmp_path, COPY), saved(tmp_path, COPY, "other.yaml")
    other.run()
    for _ in range(3):
        pipeline.run(profile_data=True)
    (tmp_path / "refold.yaml").write_text("history: {keep_runs: 2}")
    pipeline.run()
    assert [record.id for record in History().latest(9)] == [5, 4, 1]
    assert [path.name for path in (home / "data-profiles").iterdir()] == ["4"]

    with closing(sqlite3.connect(home / "history.sqlite")) as database, database:
        database.execute(
            "UPDATE runs SET details = json_set(details, '$.created', '2020-01-01') WHERE id < 5"
        )
    (tmp_path / "refold.yaml").write_text("history: {keep_days: 30}")
    pipeline.run()
    assert [record.id for record in History().latest(9)] == [6, 5, 1]


@pytest.mark.parametrize(("text", "status"), [("from: missing.jsonl\nto: out.jsonl", 1), ("from: [", 2)])
def test_a_failure_is_json_too(tmp_path, text, status):
    (tmp_path / "pipeline.yaml").write_text(text)
    result = run_command("run", "pipeline.yaml", "--json", cwd=tmp_path)
    told = json.loads(result.stdout)
    assert (result.returncode, told["status"]) == (status, "Failed")
    assert told["error"] and told["error"] in result.stderr


@pytest.mark.parametrize(
    ("file", "folder", "wanted"),
    [(0o644, 0o755, 0o644), (0o640, 0o755, 0o640), (0o600, 0o755, 0o600), (0o644, 0o700, 0o600)],
)
def test_rejects_are_no_more_open_than_their_input(file, folder, wanted):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's own folders are private
        (top := Path(name)).chmod(0o755)
        put(top / "in/a.jsonl", {"n": "1"}, {"n": "x"})
        (top / "in/a.jsonl").chmod(file)
        (top / "in").chmod(folder)
        (top / "bad.jsonl").touch()
        (top / "bad.jsonl").chmod(0o644)
        saved(top, "rejects: bad.jsonl\nfrom: in\nsteps: [update: {.n: long(.)}]\nto: out.jsonl").run()
        assert (top / "bad.jsonl").stat().st_mode & 0o777 == wanted


def test_the_rejects_of_a_table_are_private(tmp_path):
    with closing(sqlite3.connect(tmp_path / "in.sqlite")) as database:
        database.executescript("CREATE TABLE t (n TEXT); INSERT INTO t VALUES ('1'), ('x')")
    (tmp_path / "bad.jsonl").touch()
    (tmp_path / "bad.jsonl").chmod(0o644)
    text = "rejects: bad.jsonl\nfrom: {path: in.sqlite, table: t}\nsteps: [update: {.n: long(.)}]\nto: o.csv"
    assert saved(tmp_path, text).run().rejected == 1
    assert (tmp_path / "bad.jsonl").stat().st_mode & 0o777 == 0o600
