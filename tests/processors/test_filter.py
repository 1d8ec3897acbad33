import pytest

from refold import RunError
from support.pipelines import json_lines, pipeline_of, run_steps


def test_keeps_the_records_for_which_it_is_true():
    records = [{"tags": ["a", "B"]}, {"tags": []}, {"tags": None}, {"tags": ["c"]}]
    assert run_steps(records, '- filter: .tags == "b"') == records[:1]
    assert run_steps(records, """- filter: '!(.tags == "b")'""") == records[1:]


def test_the_others_go_whole_to_another_flow_and_are_not_counted_as_filtered(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"n": 1, "x": "a"}\n{"n": 5, "x": "b"}\n{"n": null, "x": "c"}\n')
    text = """
    flows:
      small:
        to: small.jsonl
      large:
        from: in.jsonl
        steps:
          - filter: {where: .n > 2, otherwise: small}
          - field_selector: [.n]
        to: large.jsonl
    """
    report = pipeline_of(text, tmp_path).run()
    assert json_lines(tmp_path / "large.jsonl") == [{"n": 5}]
    assert json_lines(tmp_path / "small.jsonl") == [{"n": 1, "x": "a"}, {"n": None, "x": "c"}]
    assert (report.read, report.written, report.filtered) == (3, 3, 0)


@pytest.mark.parametrize("condition", [".n == true", "true != .n", ".n == .flag", ".flag == -1"])
def test_only_zero_and_one_compare_with_true(condition):
    with pytest.raises(RunError, match="-1 is neither 0 nor 1"):
        run_steps([{"n": 1, "flag": True}, {"n": -1, "flag": True}], f"- filter: {condition}")


def test_a_number_is_compared_with_a_boolean_where_that_is_certain():
    records = [{"n": 0}, {"n": 1}, {"n": None}]
    assert run_steps(records, "- filter: .n == true") == [{"n": 1}]
    assert run_steps([*records, {"n": -1}], "- filter: .n == false") == [{"n": 0}]
    assert run_steps([{"n": 5}, {"n": True}], "- filter: .n == true") == [{"n": True}]
