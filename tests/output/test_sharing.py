"""Runs that meet each other, or what another left behind."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from refold.commit.transaction import Transaction
from refold.errors import RunError
from refold.files.output import lock
from refold.files.output.site import Site
from refold.plugins.connector import UNKNOWN_TIME
from refold.storage.urls import locate
from support.outputs import (
    PROCESSES,
    destination,
    exit_code,
    in_process,
    local,
    read,
    records,
    send,
    tree,
    watched,
    write,
    write_together,
)

pytest_plugins = ["support.s3"]


@pytest.fixture(params=["local", "hdfs", "s3"])
def out(request, tmp_path):
    """An empty folder on each kind of storage."""
    if request.param == "hdfs":
        return locate(f"{request.getfixturevalue('hdfs_cluster').url}/sharing/{tmp_path.name}", tmp_path, {})
    if request.param == "s3":
        server = request.getfixturevalue("s3_server")
        return locate(f"s3://{server.new_bucket()}/out", tmp_path, {"s3": server.settings})
    return local(tmp_path)


def test_every_mode_with_two_runs_at_once(out):
    modes, runs = ["overwrite", "create", "append"], [records("1", "a"), records("2", "b")]
    outputs = [destination(out / mode, mode=mode, partition_by="key") for mode in modes]
    outputs.append(destination(out / "file.jsonl", mode="append"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda rows: write(rows, *outputs), runs))
    earlier, later = ([row] for row in read(out / "file.jsonl"))
    assert read(out / "overwrite") == later
    assert read(out / "append") == runs[0] + runs[1]
    assert read(out / "create*") in (earlier + later, later + earlier)
    assert len(tree(out)) == 6


@pytest.mark.parametrize("mode", ["overwrite", "create", "append"])
def test_many_processes_at_once(tmp_path, mode):
    out, runs = local(tmp_path), [records(str(run), "abcde"[: run + 1]) for run in range(5)]
    outputs = [destination(out / "a.jsonl", mode=mode), destination(out / "b", mode=mode, partition_by="key")]
    barrier = PROCESSES.Barrier(len(runs))
    processes = [in_process(write_together, barrier, rows, outputs[:: (-1) ** len(rows)]) for rows in runs]
    assert [exit_code(process) for process in processes] == [0] * len(runs)

    in_file, in_folder = (sorted(read(out / glob), key=lambda row: row["run"]) for glob in ("a*", "b*"))
    assert in_file == in_folder
    assert in_file in (runs if mode == "overwrite" else [[row for rows in runs for row in rows]])
    assert not [path for path in tree(out) if "staging" in path]


@pytest.mark.parametrize("name", ["a.jsonl", "a"])
@pytest.mark.parametrize("mode", ["create", "append"])
def test_a_run_that_is_overtaken(tmp_path, name, mode):
    to = destination(local(tmp_path / name), mode=mode)
    with Transaction([]) as slow:
        send(slow, to, records("slow"))
        write(records("quick"), to)
        slow.commit()
    assert read(local(tmp_path)) == records("quick") + records("slow")
    assert not [path for path in tree(local(tmp_path)) if "staging" in path]


def leave(folder, name, text="", age=0):
    path = folder / ".refold-staging" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_files_of_another_machine_are_removed_once_they_are_old(tmp_path):
    leave(tmp_path, "far-1-a.1.lock", age=60)
    leave(tmp_path, "far-2-b.0.tmp", age=2 * 86400)
    leave(tmp_path, "far-3-c.0.tmp", age=3600)
    write(records("x"), destination(local(tmp_path)))
    assert tree(local(tmp_path)) == [".refold-staging/far-3-c.0.tmp", "part-000000.jsonl"]


def test_a_lock_is_kept_alive_and_makes_others_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.01)
    tries, staging = threading.Semaphore(0), tmp_path / ".refold-staging"
    out = watched(local(tmp_path), lambda _, path: path.endswith(".lock") and tries.release())
    waiting = threading.Thread(target=write, args=(records("x"), destination(out)))
    with lock.Lock([Site(local(tmp_path), single_file=False)]) as held:
        os.utime(min(staging.iterdir()), (1, 1))
        while len(os.listdir(staging)) < 2:
            time.sleep(0.01)
        waiting.start()
        assert all(tries.acquire(timeout=60) for _ in range(6))
        held.verify()
        assert os.listdir(tmp_path) == [staging.name]
    waiting.join()
    assert read(out) == records("x")


def test_a_stalled_run_notices_that_it_lost_the_lock(tmp_path):
    with lock.Lock([Site(local(tmp_path), single_file=False)]) as held:
        for path in tmp_path.glob(".*/*.lock"):
            os.utime(path, (1, 1))
        write(records("x"), destination(local(tmp_path)))
        with pytest.raises(RunError, match="another took over"):
            held.verify()


def test_a_run_whose_files_were_removed_changes_nothing(tmp_path):
    to = destination(local(tmp_path), max_records_per_file=1)
    write(records("old"), to)
    with Transaction([]) as transaction:
        send(transaction, to, records("new"))
        next(tmp_path.glob(".*/*.1.tmp")).unlink()
        with pytest.raises(RunError, match="files were removed"):
            transaction.commit()
    assert read(local(tmp_path)) == records("old")


def test_an_unknown_time_is_never_old_but_a_silent_lock_is_broken(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.05)
    for name in ("far-1-a.1.lock", "far-2-b.0.tmp"):
        os.utime(leave(tmp_path, name), (UNKNOWN_TIME, UNKNOWN_TIME))
    write(records("x"), destination(local(tmp_path)))
    assert tree(local(tmp_path)) == [".refold-staging/far-2-b.0.tmp", "part-000000.jsonl"]


def journal(*files, **changes):
    return json.dumps({"version": 1, "replace": True, "files": files, **changes})


@pytest.mark.parametrize(
    "text",
    [
        journal("../part-000000.jsonl"),
        journal("{root}/part-000000.jsonl"),
        journal("k=1/../../part-000000.jsonl"),
        journal("k=link/part-000000.jsonl"),
        journal("notes.txt"),
        journal(),
        journal("part-000001.jsonl", version=2, dropped=["notes.txt"]),
        journal("part-000001.jsonl", version=2, dropped=["k=link/part-000000.jsonl"]),
        journal("part-000000.jsonl", version=2, outputs=[".."]),
        journal("part-000000.jsonl", version=3),
        journal("part-000000.jsonl")[:-3],
    ],
)
def test_a_journal_that_cannot_be_trusted_changes_nothing(tmp_path, text):
    out = tmp_path / "out"
    kept = [tmp_path / "part-000000.jsonl", out / "notes.txt", out / "part-000000.jsonl"]
    leave(out, "far-1-a.0.tmp", "staged")
    leave(out, "far-1-a.journal", text.replace("{root}", str(tmp_path)))
    (out / "k=link").symlink_to(tmp_path)
    for path in kept:
        path.write_text("keep")
    with pytest.raises(RunError, match=r"(?s)cannot complete the commit.*delete .*\.refold-staging"):
        write(records("x"), destination(local(out)))
    assert list(map(Path.read_text, kept)) == ["keep"] * 3


def test_completing_a_journal_never_replaces_a_newcomer(tmp_path):
    leave(tmp_path, "far-1-a.0.tmp", '{"n": 1}\n')
    leave(tmp_path, "far-1-a.journal", journal("part-000000.jsonl", replace=False))
    part, to = tmp_path / "part-000000.jsonl", destination(local(tmp_path), mode="append")
    part.write_text('{"n": 2}\n')
    with pytest.raises(RunError, match="something else has taken the name"):
        write([], to)
    part.write_text('{"n": 1}\n')  # as after a rename that was cut short
    write([], to)
    assert tree(local(tmp_path)) == [part.name]


@pytest.mark.parametrize(
    "source", ["", "out", "out/k=1", "out/k=2", "*/k=1/*.jsonl", "**/part*", "out/k=1/part-000000.jsonl"]
)
def test_a_half_committed_folder_is_refused_however_it_is_reached(tmp_path, source):
    out = tmp_path / "out"
    write(records("x"), destination(local(out / "k=1")), destination(local(out / "own.jsonl")))
    leave(out, "far-1-a.journal", journal("k=2/part-000000.jsonl"))
    with pytest.raises(RunError, match=f"{out} is half committed"):
        read(local(tmp_path / source))
    assert read(local(out / "own*")) == records("x")
