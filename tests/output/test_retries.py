"""A kill before each file operation in turn, then the same command again."""

import datetime as dt
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count
from types import SimpleNamespace

import pytest

import refold
from refold.connectors.files.local import Local
from refold.files.output import recovery, runs
from refold.terminal.running import summary
from support.history import put
from support.outputs import local, read, tree
from support.pipelines import json_lines

NO_SUCH_PROCESS = 999_999_999
FILE, FOLDER = {"path": "out/a.jsonl"}, {"path": "out/b", "format": "jsonl", "partition_by": "key"}
APPEND = {"mode": "append"}
CASES = {
    "lone file": [FILE | APPEND],
    "append": [FILE | APPEND, FOLDER | APPEND],
    "overwrite": [FILE, FOLDER | {"mode": "overwrite"}],
    "partitions": [FILE | {"mode": "create"}, FOLDER | {"mode": "overwrite_partitions"}],
    "incremental": [FILE | APPEND, FOLDER | APPEND],
}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _without_waiting(monkeypatch):
    monkeypatch.setattr(recovery, "ENDING_SECONDS", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@contextmanager
def killed_when(is_time):
    """From then on nothing changes on the disk, and the run's process looks gone."""
    state = SimpleNamespace(is_dead=False)

    def stop_before(operation, path):
        state.is_dead = state.is_dead or is_time(operation, path)
        if state.is_dead:
            raise Killed

    def mortal(operation):
        def call(self, path, *arguments, **options):
            stop_before(operation, path)
            result = original(self, path, *arguments, **options)
            if operation == "create" and not path.endswith((".lock", ".open", ".tmp")):
                try:
                    stop_before("write", path)
                except Killed:
                    result.close()
                    raise
            return result

        original = getattr(Local, operation)
        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for operation in ("create", "rename", "delete"):
            patch.setattr(Local, operation, mortal(operation))
        alive_for_now = {"getpid": lambda: NO_SUCH_PROCESS, "kill": lambda *_: None}
        patch.setattr(runs, "os", SimpleNamespace(**vars(os) | alive_for_now))
        yield state


def killed_at(number):
    operations = count()
    return killed_when(lambda *_: next(operations) == number)


def killed_while_moving():
    return killed_when(lambda operation, path: operation == "rename" and path.endswith(".tmp"))


def pipeline(folder, source, targets, **settings):
    built = refold.Pipeline(folder=folder, **settings)
    built.document.data.update({"from": source, "to": targets})
    return built


def ids(path):
    return sorted(record["id"] for record in read(local(path)))


def leftovers(folder):
    return [path for path in tree(local(folder / "out")) if "staging" in path]


@pytest.mark.parametrize("other", [None, 0, -1], ids=["alone", "first output", "last output"])
@pytest.mark.parametrize("case", CASES)
def test_a_kill_at_each_point_then_a_rerun(tmp_path, case, other):
    targets, start, is_incremental = CASES[case], tmp_path / "start", case == "incremental"
    source = {"path": "in/*.jsonl", "incremental": is_incremental}
    put(start / "in/1.jsonl", {"id": 1, "key": "x"}, {"id": 2, "key": "y"})
    pipeline(start, source, targets).run()
    (start / "in/1.jsonl").unlink()
    put(start / "in/2.jsonl", {"id": 3, "key": "y"}, {"id": 4, "key": "z"})
    seen = set()
    for number in count():
        folder = shutil.copytree(start, tmp_path / str(number))
        with killed_at(number) as run:
            pipeline(folder, source, targets).run()
        if not run.is_dead:
            break
        if (folder / "out/b/_SUCCESS").exists():
            parts = folder.glob("out/b/key=*/*")
            assert sorted(n for part in parts for n in lines(part)) in (
                [1, 2],
                [3, 4],
                [1, 3, 4],
                [1, 2, 3, 4],
            )
        if other is not None:
            pipeline(folder, {"inline": [{"id": 9, "key": "w"}]}, [targets[other] | APPEND]).run()
        report = pipeline(folder, source, targets).run()
        seen.add(report.read)
        assert report.read or report.completed or is_incremental
        for target in targets:
            is_shared = other is not None and target is targets[other]
            expected = {"overwrite": [3, 4], "overwrite_partitions": [1, 3, 4]}.get(
                mode := target.get("mode", "overwrite"), [1, 2, 3, 4]
            )
            found = ids(folder / ("out/b" if "format" in target else "out/a*.jsonl"))
            assert found == expected + [9] * (is_shared and mode != "overwrite"), number
        assert not leftovers(folder), number
        assert (folder / "out/b/_SUCCESS").exists() == (len(targets) > 1)
    assert seen == ({2} if case == "overwrite" else {0, 2})


def lines(part):
    return [record["id"] for record in json_lines(part)]


@pytest.fixture
def stopped(tmp_path):
    """A pipeline whose run on day 1 was killed once its commit was decided."""
    for day in (1, 2):
        put(tmp_path / f"{day}.jsonl", {"id": day, "key": "x"})
    daily = pipeline(tmp_path, "${day}.jsonl", CASES["append"], parameters={"day": "1", "note": "a"})
    with killed_while_moving():
        daily.run()
    return daily


def both(folder):
    assert ids(folder / "out/a.jsonl") == ids(folder / "out/b")
    return ids(folder / "out/b")


def test_a_retry_says_what_it_completed_and_a_further_run_appends(stopped, tmp_path):
    os.utime(tmp_path / "1.jsonl", (5, 5))  # as when a scheduler fetches it again
    outputs = f"{tmp_path}/out/a.jsonl, {tmp_path}/out/b"
    assert f"completed the interrupted commit of {outputs}; added nothing" in summary(stopped.run())
    assert both(tmp_path) == [1]
    assert not stopped.run().completed
    assert both(tmp_path) == [1, 1]


def test_other_days_in_between_leave_the_retry_safe(stopped, tmp_path):
    report = stopped.run(parameters={"day": "2"})
    assert (report.written, len(report.completed), report.is_retry) == (2, 2, False)
    assert stopped.run().is_retry
    assert both(tmp_path) == [1, 2]


def test_other_parameters_or_content_make_another_run(stopped, tmp_path):
    stopped.run(parameters={"note": "b"})
    put(tmp_path / "1.jsonl", {"id": 7, "key": "x"})
    stopped.run()
    assert both(tmp_path) == [1, 1, 7]


def test_a_retry_writes_outputs_that_were_removed_since(stopped, tmp_path):
    stopped.run(parameters={"day": "2"})
    (tmp_path / "out/a.jsonl").unlink()
    shutil.rmtree(tmp_path / "out/b")
    stopped.run()
    assert both(tmp_path) == [1]


def test_a_run_that_was_cancelled_in_its_commit_is_not_repeated(tmp_path, monkeypatch):
    def interrupt_once(self, source, target, overwrite):
        monkeypatch.setattr(Local, "rename", rename)
        raise KeyboardInterrupt

    rename, once = Local.rename, pipeline(tmp_path, {"inline": [{"id": 1, "key": "x"}]}, CASES["append"])
    monkeypatch.setattr(Local, "rename", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        once.run()
    assert once.run().is_retry
    assert both(tmp_path) == [1]


def test_equal_runs_at_once_each_add_their_records(tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "ENDING_SECONDS", 60)
    same = pipeline(tmp_path, {"inline": [{"id": 1, "key": "x"}]}, CASES["append"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: same.run(), range(4)))
    assert both(tmp_path) == [1] * 4


def test_a_plan_whose_fate_cannot_be_learned_is_kept(tmp_path):
    plan = tmp_path / "out/b/.refold-staging/far-1-a.plan"
    outputs = ["hdfs://lake/a/.refold-staging", "."]
    put(plan, {"version": 2, "replace": False, "files": ["part-000000.jsonl"], "outputs": outputs})
    with pytest.raises(refold.RunError, match="run the pipeline that writes both again"):
        pipeline(tmp_path, {"inline": [{"id": 1, "key": "x"}]}, [FOLDER | APPEND]).run()
    assert plan.exists()


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("to", [FILE, {"path": "out/a", "format": "jsonl"}])
def test_normalized_tables_after_a_kill_at_each_point(tmp_path, to, incremental):
    for number in count():
        (folder := tmp_path / str(number)).mkdir()
        put(folder / "in.jsonl", {"id": 1, "tags": ["x"]})
        source = {"path": "in.jsonl", "incremental": incremental}
        load = pipeline(folder, source, to | APPEND | {"normalize": ".id"})
        with killed_at(number) as state:
            load.run()
        if not state.is_dead:
            break
        load.run()
        tables = [read(local(folder / to["path"].replace("/a", name))) for name in ("/a", "/a_tags")]
        assert tables == [[{"id": 1}], [{"id": 1, "tags_index": 0, "value": "x"}]], number
    assert number > 10


def test_a_file_named_like_a_streams_commits_with_the_others(tmp_path):
    names = ["out/part-20260101T000000Z-a.jsonl", "out/b.jsonl"]
    with killed_when(lambda operation, path: operation == "rename" and path.endswith(".tmp")):
        pipeline(tmp_path, {"inline": [{"id": 1}]}, names).run()
    for name in names:
        pipeline(tmp_path, {"inline": [{"id": 2}]}, [{"path": name} | APPEND]).run()
        assert ids(tmp_path / name) == [1, 2]


@pytest.mark.parametrize(
    ("settings", "day", "expected"),
    [
        ({"mode": "overwrite"}, 1, [2]),
        ({"mode": "merge", "key": ".id"}, 1, [1, 2]),
        (APPEND, 2, [1, 2]),
        (APPEND, 1, [1]),
    ],
)
def test_a_database_that_has_changed_since_a_run_stopped(tmp_path, settings, day, expected):
    def sql(name, statement):
        with closing(sqlite3.connect(tmp_path / f"{name}.sqlite")) as database, database:
            return [value for (value,) in database.execute(statement)]

    sql("in", "CREATE TABLE t AS SELECT 1 AS id")
    sql("b", "CREATE TABLE t (id INTEGER CHECK (id > 1))")
    targets = [{"path": f"{name}.sqlite", "table": "t"} | settings for name in "ab"]
    nightly = pipeline(tmp_path, {"path": "in.sqlite", "table": "t"}, targets)
    with pytest.raises(refold.RunError, match="CHECK"):
        nightly.run(as_of=dt.date(2026, 1, 1))
    sql("in", "UPDATE t SET id = 2")
    nightly.run(as_of=dt.date(2026, 1, day))
    assert (sql("a", "SELECT id FROM t ORDER BY id"), sql("b", "SELECT id FROM t")) == (expected, [2])
