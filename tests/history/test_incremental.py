import os
import shutil
import signal

import pytest

import refold
from support.history import die_after_a_rename, put, saved
from support.outputs import exit_code, in_process
from support.pipelines import json_lines

SOURCE = "from: {path: in/*.jsonl, incremental: true}\n"
APPENDING = SOURCE + "to: {path: out/all.jsonl, mode: append}"


def ids(*paths):
    return sorted(record["id"] for path in paths for record in json_lines(path))


def arrive(folder, *numbers):
    for number in numbers:
        put(folder / f"in/{number}.jsonl", {"id": number})


@pytest.mark.parametrize(
    "to",
    [
        "{path: out/all.jsonl, mode: append}",
        "{path: out/all.jsonl, mode: create}",
        "{path: out, format: jsonl, mode: create}",
        "{path: out, format: jsonl, mode: append, max_records_per_file: 1}",
    ],
)
def test_each_file_is_taken_once(tmp_path, to):
    pipeline = saved(tmp_path, f"{SOURCE}to: {to}")
    arrive(tmp_path, 2, 3)
    assert pipeline.run().read == 2
    arrive(tmp_path, 1)
    assert pipeline.run().inputs == [str(tmp_path / "in/1.jsonl")]
    assert pipeline.run().outputs == []
    assert ids(*tmp_path.glob("out*/[!.]*.jsonl")) == [1, 2, 3]


def test_nothing_new_leaves_even_an_overwritten_output(tmp_path):
    pipeline = saved(tmp_path, SOURCE + "to: {path: latest.jsonl, mode: overwrite}")
    with pytest.raises(refold.RunError, match="no file found"):
        pipeline.run()
    arrive(tmp_path, 1)
    pipeline.run()
    assert pipeline.run().read == 0
    shutil.rmtree(tmp_path / "in")
    assert pipeline.run().read == 0
    assert ids(tmp_path / "latest.jsonl") == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SOURCE + "to: out.jsonl", "would replace the earlier ones"),
        (
            SOURCE + "to: {path: 'out/${n}.jsonl', mode: create}\nparameters: {n: a}",
            "give this source a `ledger`",
        ),
        ("from: {inline: [], incremental: true}\nto: out.jsonl", "for a source with a `path`"),
        ("from: {path: in, ledger: taken}\nto: out.jsonl", "goes with `incremental: true`"),
    ],
)
def test_settings_that_would_lose_or_repeat_records_are_mistakes(tmp_path, text, message):
    arrive(tmp_path, 1)
    pipeline = saved(tmp_path, text)
    for action in (pipeline.check, pipeline.run):
        with pytest.raises(refold.PipelineError, match=message):
            action()


def test_a_ledger_of_its_own_serves_outputs_that_move(tmp_path):
    text = """
        parameters: {night: a}
        from: {path: in, incremental: true, ledger: out/.taken}
        to: {path: "out/${night}.jsonl", mode: create}
    """
    for number, night in enumerate("ab"):
        arrive(tmp_path, number)
        saved(tmp_path, text).run(parameters={"night": night})
        assert ids(tmp_path / f"out/{night}.jsonl") == [number]


def test_a_changed_file_stops_the_run_and_a_copied_one_does_not(tmp_path):
    arrive(tmp_path / "first", 1)
    saved(tmp_path / "first", APPENDING).run()
    moved = shutil.copytree(tmp_path / "first", tmp_path / "moved")
    os.utime(moved / "in/1.jsonl", (5, 5))
    pipeline = refold.load(moved / "pipeline.yaml")
    assert pipeline.run().read == 0
    put(moved / "in/1.jsonl", {"id": 9})
    with pytest.raises(refold.RunError, match=r"1\.jsonl has changed since a run took it"):
        pipeline.run()


def test_a_failed_run_takes_nothing_and_rejects_add_up(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.jsonl").write_text('{"id": 1}\nfirst\n')
    with pytest.raises(refold.RunError):
        saved(tmp_path, APPENDING).run()
    pipeline = saved(tmp_path, APPENDING + "\nrejects: bad.jsonl")
    pipeline.run()
    (tmp_path / "in/2.jsonl").write_text('{"id": 2}\nsecond\n')
    pipeline.run()
    assert ids(tmp_path / "out/all.jsonl") == [1, 2]
    assert [bad["record"].strip() for bad in json_lines(tmp_path / "bad.jsonl")] == ["first", "second"]


def test_a_source_with_nothing_new_holds_no_other_back(tmp_path):
    text = """
        flows:
          left:
            from: {path: left, incremental: true}
            to: {path: left.jsonl, mode: overwrite}
          both:
            from: {path: in, incremental: true}
            steps: [{union: left}]
            to: {path: both.jsonl, mode: append}
    """
    put(tmp_path / "left/a.jsonl", {"id": 10})
    for number in (1, 2):
        arrive(tmp_path, number)
        saved(tmp_path, text).run()
    assert (ids(tmp_path / "left.jsonl"), ids(tmp_path / "both.jsonl")) == ([10], [1, 2, 10])


def test_of_two_runs_at_once_only_one_takes_a_file(tmp_path):
    pipeline = saved(tmp_path, APPENDING)
    arrive(tmp_path, 1)
    others = []

    def overtake(_):
        if not others:
            others.append(pipeline.run())
            arrive(tmp_path, 2)

    assert pipeline.run(on_progress=overtake).inputs == [str(tmp_path / "in/2.jsonl")]
    assert ids(tmp_path / "out/all.jsonl") == [1, 2]


@pytest.mark.parametrize("last_rename", range(4))
def test_a_kill_after_any_step_of_the_commit_neither_loses_nor_repeats(tmp_path, last_rename):
    pipeline = saved(tmp_path, APPENDING)
    arrive(tmp_path, 1)
    pipeline.run()
    arrive(tmp_path, 2)
    assert exit_code(in_process(die_after_a_rename, pipeline.origin, last_rename)) == -signal.SIGKILL
    assert pipeline.run().read == 0
    assert ids(tmp_path / "out/all.jsonl") == [1, 2]
    assert sorted(os.listdir(tmp_path / "out")) == [".refold-taken-all.jsonl", "all.jsonl"]


@pytest.mark.parametrize("ledger", ["", ", ledger: taken"])
def test_an_output_added_later_gets_the_earlier_files_too(tmp_path, ledger, caplog):
    text = f"from: {{path: in, incremental: true{ledger}}}\nto:\n- {{path: a.jsonl, mode: append}}\n"
    arrive(tmp_path, 0, 1)
    saved(tmp_path, text).run()
    (tmp_path / "in/0.jsonl").unlink()
    arrive(tmp_path, 2)
    pipeline = saved(tmp_path, text + "- {path: b, format: jsonl, mode: append}")
    report = pipeline.run(profile_data=True)
    assert sorted(output.records for output in report.outputs) == [1, 2]
    assert "the new output b lacks 1 of the files" in caplog.text
    assert pipeline.run().read == 0
    assert (ids(tmp_path / "a.jsonl"), ids(*tmp_path.glob("b/part*"))) == ([0, 1, 2], [1, 2])


def test_an_output_that_moves_gets_only_the_new_files(tmp_path):
    to = "to: [{path: all.jsonl, mode: append}, {path: 'on/${night}.jsonl', mode: create}]\n"
    for number, night in enumerate("ab"):
        arrive(tmp_path, number)
        saved(tmp_path, SOURCE + to + "parameters: {night: a}").run(parameters={"night": night})
        assert ids(tmp_path / f"on/{night}.jsonl") == [number]


def test_the_report_counts_the_lines_passed_over_while_an_output_catches_up(tmp_path):
    text = "from: {path: '*.csv', incremental: true}\nto:\n- {path: a.jsonl, mode: append}\n"
    (tmp_path / "1.csv").write_text("id,n\n1,1\n\n2,2\n")
    assert (alone := saved(tmp_path, text).run().passed_over)
    assert saved(tmp_path, text + "- {path: b.jsonl, mode: append}").run().passed_over == alone
