import datetime as dt
import json
import random
import re

import pytest

from refold.errors import PipelineError
from refold.testing.cases import problems, read_cases
from support.pipelines import run_steps
from support.server import client_of
from support.streams import deploy, in_files, push, read, save, status

SHAPES = {"size: 10s": (10, 10), "size: 10s, every: 4s": (10, 4), "gap: 3s": (3, None)}


def moment(second):
    return dt.datetime.fromtimestamp(second, dt.UTC)


def step(settings):
    return f"time_window: {{time: .at, {settings}, by: {{key: .key}}, fields: {{members: list(.n)}}}}"


def save_window(folder, steps, more="name: w"):
    source = "from: {stream: events, schema: {n: long, key: string, at: timestamp}}"
    save(folder, f"{more}\n{source}\nsteps: [{steps}]\nto: {{stream: out}}")


def as_records(events):
    return [{"n": n, "key": key, "at": moment(second).isoformat()} for n, key, second in events]


def windows_of(records):
    def second(value):
        return (dt.datetime.fromisoformat(value) if isinstance(value, str) else value).timestamp()

    return [(r["key"], second(r["window_start"]), second(r["window_end"]), r["members"]) for r in records]


def random_events(seed):
    chance = random.Random(seed)
    return [
        (n, chance.choice(["a", "b", None]), n - 30 + chance.choice([0, 0, 0, 1, -2, -9])) for n in range(80)
    ]


def naive_windows(events, length, every):
    found = {}
    for n, key, second in events:
        if every:
            spans = [
                (start, start + length)
                for start in range(second - length + 1, second + 1)
                if start % every == 0
            ]
        else:
            times, first, last = [time for _, other, time in events if other == key], second, second
            while near := [
                time for time in times if first - length < time < first or last < time < last + length
            ]:
                first, last = min(first, *near), max(last, *near)
            spans = [(first, last + length)]
        for span in spans:
            found.setdefault((key, *span), []).append(n)
    return sorted(((*window, members) for window, members in found.items()), key=lambda window: window[2])


@pytest.mark.parametrize("shape", SHAPES)
def test_windows_in_a_batch(shape):
    events = random_events(1)
    records = [{"n": n, "key": key, "at": moment(second)} for n, key, second in events]
    assert windows_of(run_steps(records, "- " + step(shape))) == naive_windows(events, *SHAPES[shape])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", [1, 2])
def test_windows_on_a_stream_do_not_depend_on_batches_or_restarts(tmp_path, shape, seed):
    events, (length, every), lateness = random_events(seed), SHAPES[shape], 2
    on_time, watermark = [], -999
    for n, key, second in events:
        first_end = min(window[2] for window in naive_windows([(n, key, second)], length, every))
        if first_end > watermark if every else second >= watermark:
            on_time.append((n, key, second))
        watermark = max(watermark, second - lateness)
    save_window(tmp_path, step(f"{shape}, lateness: {lateness}s"))
    chance, done = random.Random(seed), 0
    for stop in (30, 55, len(events)):
        with client_of(tmp_path) as client:
            while done < stop:
                push(client, "events", as_records(events[done : (done := done + chance.randint(1, 9))]))
                status(client, lag={"events": 0})
            windows, rejects = read(client, "out"), read(client, "w.rejects")
    closed = [window for window in naive_windows(on_time, length, every) if window[2] <= watermark]
    assert windows_of(windows) == closed
    late = [event[0] for event in events if event not in on_time]
    assert late
    assert [bad["record"]["n"] for bad in rejects] == [bad["number"] for bad in rejects] == late


def test_bad_times_go_to_the_rejects_file_and_idle_windows_close(tmp_path):
    save_window(tmp_path, step("size: 10s, idle: 50ms"), "rejects: bad.jsonl")
    with client_of(tmp_path) as client:
        push(client, "events", [*as_records([(1, "a", 10**11), (2, "a", 1)]), {"n": 3}])
        assert windows_of(read(client, "out", 1)) == [("a", 0, 10, [2])]
        push(client, "events", as_records([(4, "a", 2)]))
        status(client, rejected=3)
    assert {bad["record"]["n"]: bad["reason"] for bad in in_files(tmp_path, "bad-*.jsonl")} == {
        1: "its time is in the future",
        3: "its time is null",
        4: "late: its window has closed",
    }


def test_open_windows_go_on_under_an_edited_step_or_become_rejects(tmp_path):
    save_window(tmp_path, step("size: 1m"))
    with client_of(tmp_path) as client:
        push(client, "events", as_records([(1, "a", 1), (2, "a", 15), (3, "a", 25)]))
        status(client, in_windows=3)
        save_window(tmp_path, "add: {more: 1}, " + step("size: 10s"))
        deploy(client).raise_for_status()
        assert windows_of(read(client, "out", 2)) == [("a", 0, 10, [1]), ("a", 10, 20, [2])]
        save_window(tmp_path, "")
        deploy(client).raise_for_status()
        assert [(bad["record"]["n"], bad["reason"]) for bad in read(client, "w.rejects", 1)] == [
            (3, "its step was removed")
        ]


def test_a_window_whose_sum_is_too_large_does_not_stall_the_others(tmp_path):
    save_window(tmp_path, "time_window: {time: .at, size: 10s, by: .key, fields: {members: sum(.n)}}")
    events = [(1, "a", 0), (2**62, "b", 1), (2**62, "b", 2), (5, "c", 3), (6, "a", 11), (7, "a", 20)]
    with client_of(tmp_path) as client:
        push(client, "events", as_records(events))
        assert windows_of(read(client, "out", 3)) == [("a", 0, 10, 1), ("c", 0, 10, 5), ("a", 10, 20, 6)]
        assert [bad["number"] for bad in read(client, "w.rejects")] == [1, 2]


def test_a_streaming_pipeline_is_tested_on_fixtures(tmp_path):
    save_window(tmp_path, step("size: 10s") + ", field_selector: [.members]")
    given = json.dumps(as_records([(1, "a", 1), (2, "a", 11), (3, "a", 12)]))
    case = f"cases: [{{name: two, given: {given}, expect: [members: [1], members: [2, 3]]}}]"
    save(tmp_path, case, "pipeline.test.yaml")
    pipeline, (case,) = read_cases(tmp_path / "pipeline.test.yaml")
    assert problems(pipeline, case) == []


def test_dates_and_no_groups():
    records = [{"day": dt.date(2024, 1, day)} for day in (1, 2, 1)]
    result = run_steps(records, "- time_window: {time: .day, size: 1d, fields: {count: count()}}")
    assert [(record["window_start"].day, record["count"]) for record in result] == [(1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("time: .n, size: 1s", "must be a timestamp or a date, not long"),
        ("time: .at", "give `size`"),
        ("time: .at, size: 1s, gap: 1s", "give `size`"),
        ("time: .at, size: 0s", "cannot be zero"),
        ("time: .at, size: 5", "a length of time such as"),
        ("time: .at, size: 1s, every: 2s", "in no window"),
        ("time: .at, size: 1d, every: 1s", "1,000 windows at most"),
        ("time: .at, size: 1s, fields: {window_end: count()}", "two fields would be named"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(PipelineError, match=re.escape(message)):
        run_steps([{"n": 1, "at": moment(0)}], f"- time_window: {{{settings}}}")
