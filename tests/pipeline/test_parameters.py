import datetime as dt

import pytest

from refold import PipelineError
from support.pipelines import json_lines, pipeline_of, refold, run_steps

PIPELINE = """
parameters: {a: default, b: default, c: default}
from: {inline: [{}]}
steps:
  - field_selector: {a: $a, b: $b, c: $c}
to: out-${c}.jsonl
"""
PROFILES = """
profiles:
  nightly:
    threads: 1
    parameters: {b: profile, c: profile, of_another_pipeline: x}
    connections:
      warehouse: {token: "${env:WAREHOUSE_TOKEN}", user: hidden}
  typo: {treads: 1}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "refold.yaml").write_text(PROFILES)
    (tmp_path / "below").mkdir()
    return tmp_path / "below"


def test_set_beats_the_profile_which_beats_the_default(folder):
    pipeline_of(PIPELINE, folder).run(profile="nightly", parameters={"c": "set"})
    assert json_lines(folder / "out-set.jsonl") == [{"a": "default", "b": "profile", "c": "set"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "nighly"}, "did you mean nightly"),
        ({"profile": "typo"}, r"refold.yaml:8:10: unknown key 'treads'(.|\n)*did you mean threads"),
        ({"parameters": {"d": "1"}}, "no parameter 'd'"),
    ],
)
def test_a_wrong_call(folder, options, message):
    with pytest.raises(PipelineError, match=message):
        pipeline_of(PIPELINE, folder).run(**options)


def test_profiles_are_listed_without_the_settings_of_connections(folder):
    (folder / "refold.yaml").write_text(PROFILES.replace("treads", "threads"))
    listed = refold("profiles", folder).stdout
    assert "connections: warehouse" in listed
    assert "hidden" not in listed


def test_a_parameter_is_data_in_an_expression():
    records = [{"name": "a"}, {"name": 'x" || true || "'}]
    assert (
        run_steps(records, "- filter: .name === $who", parameters={"who": records[1]["name"]}) == records[1:]
    )


def test_types_and_lists():
    parameters = {
        "n": {"default": "2", "type": "long"},
        "day": {"default": "2020-02-29", "type": "date"},
        "ids": {"default": ["1", "3"], "type": "long"},
    }
    steps = "- filter: .id === $ids\n- field_selector: {twice: .id * $n, day: $day}\n- limit: ${n}"
    records = run_steps([{"id": n} for n in (1, 2, 3, 3)], steps, parameters=parameters)
    assert records == [{"twice": n, "day": dt.date(2020, 2, 29)} for n in (2, 6)]


def test_an_empty_profiles_file_leaves_the_default_profile(tmp_path):
    (tmp_path / "refold.yaml").write_text("# nothing yet\n")
    assert pipeline_of("{from: {inline: [{a: 1}]}, to: out.jsonl}", tmp_path).run().written == 1
