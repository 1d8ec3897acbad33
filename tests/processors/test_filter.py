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
