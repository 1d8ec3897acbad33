import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from refold.errors import PipelineError
from refold.pipeline.export import export_script
from support.pipelines import json_lines, refold


def run_exported(folder, script, *arguments):
    assert refold("export", folder / "pipeline.yaml", "-o", script).returncode == 0
    (folder / "pipeline.yaml").unlink()
    return subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, cwd="/")


@pytest.mark.parametrize(("name", "output"), [("accounts", "output.csv"), ("nested_orders", "totals.jsonl")])
def test_the_script_runs_without_the_yaml_from_anywhere(example, tmp_path, name, output):
    folder = example(name)
    assert refold("run", folder / "pipeline.yaml").returncode == 0
    result = run_exported(folder, tmp_path / "scripts/job.py", "--set", "out=again")
    assert result.returncode == 0, result.stderr
    assert (folder / "again" / output).read_bytes() == (folder / "out" / output).read_bytes()


def test_text_stays_text_in_the_script(tmp_path):
    (tmp_path / "pipeline.yaml").write_text(
        r"""
        name: "\"\"\"\nraise SystemExit(9) \\"
        from: {inline: [{n: 0.12345678901234567890, code: 007, "it's \"": "a\nb\\"}]}
        steps:
          - {name: "')\nraise SystemExit(9)", filter: .n > 0}
        to: out.jsonl
        """
    )
    assert refold("run", tmp_path / "pipeline.yaml").returncode == 0
    direct = json_lines(tmp_path / "out.jsonl")
    (tmp_path / "out.jsonl").unlink()
    assert run_exported(tmp_path, tmp_path / "job.py").returncode == 0
    assert json_lines(tmp_path / "out.jsonl") == direct


def exported(text):
    return export_script(YAML(typ="base").load(text), "job", Path(), Path())


@pytest.mark.parametrize(
    "text",
    [
        "from: sftp://ann:hunter2@host/a.csv",
        "from: https://hunter2@host/a.csv",
        "from: {path: 'https://host/a.csv?format=csv&access_token=hunter2'}",
        "flows: {a: {to: ['webhdfs://host/a.csv?X-Amz-Signature=hunter2']}}",
        "parameters: {url: 'https://host/a.csv?key=hunter2'}",
        "{parameters: {k: {default: hunter2}}, from: 'https://host/a.csv?key=${k}'}",
        "parameters: {api_key: hunter2}",
        "from: https://host/api/a.csv?code=hunter2hunter2hunter2hunter2==",
    ],
)
def test_a_secret_in_the_file_is_not_exported(text):
    with pytest.raises(PipelineError, match="--set") as refusal:
        exported(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "sftp://ann@host/a.csv",
        "http://host:80/a@b.csv?author=ann",
        "https://host/a.csv?token=${token}",
        "https://host/a.csv?code=FR",
    ],
)
def test_a_url_with_no_secret_is_exported(url):
    assert url in exported(f"from: '{url}'")
