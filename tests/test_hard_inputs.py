import datetime as dt

import pytest

from support.files import DATA
from support.pipelines import json_lines, refold

CASES = sorted(path for path in (DATA / "inputs").iterdir() if path.is_dir())


def comparable(value, times):
    """An absent key equals null, and a boolean equals no number."""
    if isinstance(value, dict):
        return {key: comparable(item, times) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item, times) for item in value]
    if times and isinstance(value, str) and value[10:11] == "T":
        return dt.datetime.fromisoformat(value)
    return ("boolean", value) if isinstance(value, bool) else value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_convert_changes_no_value(case, tmp_path):
    output = tmp_path / "out.jsonl"
    result = refold("convert", *sorted(path.name for path in case.glob("input*")), output, cwd=case)
    if (error := case / "expected_error.txt").exists():
        assert result.returncode == 1
        assert error.read_text().strip() in result.stderr.lower().replace(str(case).lower(), "")
        assert list(tmp_path.iterdir()) == []
    else:
        assert result.returncode == 0, result.stderr
        times = case.name.startswith("avro")
        assert comparable(json_lines(output), times) == comparable(json_lines(case / "expected.jsonl"), times)
