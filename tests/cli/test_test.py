from support.files import EXAMPLES
from support.pipelines import refold

CASES = """
cases:
  - name: one step, with a bad record
    given:
      lines:
        - {order: 1, buyer: {card: x}, lines: [{sku: " a", quantity: "2", note: y}]}
        - {order: 2, buyer: {card: x}, lines: [{sku: b, quantity: n/a, note: y}]}
    step: 2
    rejected: 1
    expect:
      - {order: 1, buyer: {}, lines: [{sku: A, quantity: 2}]}
  - name: wrong on purpose
    given:
      lines: [{buyer: {card: x}, lines: [{sku: a, quantity: "2", note: y}, {sku: c, quantity: "1"}]}]
    expect:
      - {sku: A, units: "2", lines: 1}
      - {sku: C, units: 1, lines: 1}
      - {sku: D}
  - name: an error
    given: {lines: [{id: 1}]}
    error: no field buyer
"""


def test_the_cases_of_the_examples_pass():
    result = refold("test", EXAMPLES)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "2 passed, 0 failed")


def test_a_failure_shows_what_differs_and_nothing_is_written(example):
    folder = example("nested_orders")
    (folder / "pipeline.test.yaml").write_text(CASES)
    result = refold("test", "pipeline.yaml", cwd=folder)
    assert result.stdout.splitlines() == [
        "ok   pipeline.test.yaml: one step, with a bad record",
        "FAIL pipeline.test.yaml: wrong on purpose",
        '       record 1, .units: expected "2", got 2',
        '       missing record: {"sku":"D"}',
        "ok   pipeline.test.yaml: an error",
        "2 passed, 1 failed",
    ]
    assert result.returncode == 1
    assert not (folder / "out").exists()


def test_no_cases_is_not_a_pass(tmp_path):
    assert refold("test", tmp_path).returncode == 2
