"""`refold run --profile spark`, which starts a Spark context of its own."""

import json
import subprocess
import sys

import pytest

from support.daemons import free_port
from support.pipelines import json_lines, refold
from support.spark import LOOPBACK

SECRET = "hunter2-in-the-environment"


@pytest.fixture
def run(example):
    folder = example("customers")

    def run(settings, **environment):
        profiles = {"profiles": {"spark": {"engine": "spark", **settings}}}
        (folder / "refold.yaml").write_text(json.dumps(profiles))
        return refold("run", "pipeline.yaml", "--profile", "spark", cwd=folder, env=LOOPBACK | environment)

    run.folder = folder
    return run


def assert_fails(result, folder, message):
    assert (result.returncode, result.stdout, result.stderr) == (1, "", f"error: {message}\n")
    assert not (folder / "out").exists()


def test_a_run_prints_only_its_summary_and_hands_a_secret_to_the_executors(run, spark_cluster):
    (run.folder / "steps.py").write_text(
        "import os\ndef size(record):\n    return {'size': len(os.environ['ON_EXECUTOR'])}\n"
    )
    step = "python: {function: 'steps.py:size', schema: {size: long}}"
    (run.folder / "pipeline.yaml").write_text(f"from: customers.avro\nsteps:\n- {step}\nto: out/sizes.jsonl")
    settings = spark_cluster.settings(**{"spark.executorEnv.ON_EXECUTOR": "${env:ON_DRIVER}"})
    result = run(settings, ON_DRIVER=SECRET)
    assert (result.returncode, result.stderr, len(result.stdout.splitlines())) == (0, "", 2)
    assert {record["size"] for record in json_lines(run.folder / "out/sizes.jsonl")} == {len(SECRET)}
    for log in [*spark_cluster.folder.glob("*.log"), *spark_cluster.folder.glob("worker-*/*/*/std*")]:
        assert SECRET not in log.read_text()


def test_sparks_own_error_is_one_line_without_the_secret(run):
    result = run({"master": "local[1]", "conf": {"spark.memory.fraction": "${env:SHARE}"}}, SHARE=SECRET)
    assert result.returncode == 1
    assert result.stderr.startswith("error: Spark failed: ")
    assert result.stderr.count("\n") == 1
    assert "${env:SHARE}" in result.stderr
    assert SECRET not in result.stderr


def test_a_cluster_without_room_is_not_waited_for(run, spark_cluster):
    result = run({**spark_cluster.settings(**{"spark.executor.memory": "64g"}), "start_timeout": 1})
    advice = "check that the cluster has the cores and memory that `conf` asks for, or raise `start_timeout`"
    assert_fails(result, run.folder, f"no Spark executor took a task within 1 s\n  {advice}")


def test_an_unreachable_master(run):
    master = f"spark://127.0.0.1:{free_port()}"
    assert_fails(
        run({"master": master}), run.folder, f"cannot reach the Spark master {master}: Connection refused"
    )


def test_no_java(run, tmp_path):
    message = f"Spark needs Java 17 or later, and JAVA_HOME ({tmp_path}) has no `java`"
    assert_fails(run({"master": "local[1]"}, JAVA_HOME=str(tmp_path)), run.folder, message)


def test_no_pyspark(example):
    folder = example("customers")
    (folder / "refold.yaml").write_text("profiles: {spark: {engine: spark, master: local}}")
    program = "import sys; sys.modules['pyspark'] = None; from refold.cli.main import main; main()"
    command = [sys.executable, "-c", program, "run", "pipeline.yaml", "--profile", "spark"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert_fails(result, folder, "the spark engine needs pyspark: install refold with its `spark` extra")
