import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from avpath.errors import BadValuesError
from avpath.values import to_records
from refold.errors import RunError
from refold.plugins.binding import Binding
from refold.processors.python import Python
from support.pipelines import run_steps
from support.relational import mistake_text
from support.typed_records import random_batch

BATCH = pa.record_batch({"n": [1, 0, 2, 0]})


def apply(function, **settings):
    return Python(function=function, **settings).bind(BATCH.schema, Binding()).apply(BATCH)


def bad_rows(function, **settings):
    with pytest.raises(BadValuesError) as caught:
        apply(function, **settings)
    return dict(zip(caught.value.rows, caught.value.reasons, strict=True))


def test_a_function_from_a_file_with_a_declared_schema(tmp_path):
    (tmp_path / "steps.py").write_text("def half(record):\n    return {'half': record['n'] / 2}\n")
    steps = "- python: {function: 'steps.py:half', schema: {half: double}}"
    assert run_steps([{"n": 1}], steps, folder=tmp_path) == [{"half": 0.5}]
    assert "did you mean half?" in mistake_text([{"n": 1}], "- python: steps.py:hlf", folder=tmp_path)


def test_a_function_from_a_module():
    assert run_steps([{"n": [1]}], "- python: copy:deepcopy") == [{"n": [1]}]


def test_a_list_drops_or_multiplies_the_record():
    result = apply(lambda record: [record] * record["n"])
    assert (result.batch["n"].to_pylist(), result.taken.tolist()) == ([1, 2, 2], [0, 2, 2])


def test_an_exception_or_a_misfit_makes_a_bad_record():
    bad = bad_rows(lambda record: {"n": 1 / record["n"]})
    assert list(bad) == [1, 2, 3]
    assert "ZeroDivisionError" in bad[1]
    assert ".n: 0.5 does not fit long" in bad[2]


def test_nothing_is_dropped_silently():
    assert "[] drops the record" in bad_rows(lambda record: None)[0]
    assert "'extra' is not in the schema" in bad_rows(lambda record: {**record, "extra": 1})[0]
    with pytest.raises(RunError, match=r"\.extra is not in"):
        apply(lambda batch: batch.append_column("extra", batch["n"]), batches=True)
    with pytest.raises(RunError, match="gave 3 rows for 4"):
        apply(lambda batch: batch[1:], batches=True)


def test_batches():
    result = apply(lambda batch: pa.table({"n": pc.add(batch["n"], 1).cast(pa.int8())}), batches=True)
    assert result.equals(pa.record_batch({"n": [2, 1, 3, 1]}))


def test_the_records_at_fault_in_a_batch_are_found():
    assert list(bad_rows(lambda batch: pa.table({"n": pc.divide(2, batch["n"])}), batches=True)) == [1, 3]
    assert list(bad_rows(lambda batch: pa.table({"n": pc.divide(batch["n"], 2.0)}), batches=True)) == [0]


@pytest.mark.parametrize(
    ("reference", "message"), [("half", "file.py:function"), ("absent.py:f", "absent.py cannot be loaded")]
)
def test_mistakes(reference, message):
    assert message in mistake_text([{"n": 1}], f"- python: {reference}")


def test_a_batch_cannot_smuggle_a_null_into_a_required_field():
    schema = pa.schema([pa.field("n", pa.int64(), False)])
    step = Python(
        function=lambda batch: pa.record_batch([pa.nulls(len(batch), pa.int64())], schema), batches=True
    )
    with pytest.raises(BadValuesError, match="null"):
        step.bind(schema, Binding()).apply(BATCH.cast(schema))


@pytest.mark.parametrize("batches", [False, True])
def test_records_of_any_type_pass_unchanged(batches):
    for seed in range(40):
        batch = random_batch(random.Random(seed))
        result = (
            Python(function=lambda given: given, batches=batches).bind(batch.schema, Binding()).apply(batch)
        )
        assert to_records(result if batches else result.batch) == to_records(batch), seed
