import json

import fastavro
import hdfs
import pyarrow.parquet as pq
import pytest

from support.files import EXAMPLES
from support.pipelines import json_lines, refold

CUSTOMERS = json_lines(EXAMPLES / "customers/expected/customers.jsonl")


def assert_expected(folder, out):
    for expected in (folder / "expected").iterdir():
        if expected.suffix == ".csv":
            assert (out / expected.name).read_text().splitlines() == expected.read_text().splitlines()
        else:
            written, wanted = json_lines(out / expected.name), json_lines(expected)
            assert written == wanted
            assert [list(record) for record in written] == [list(record) for record in wanted]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("customers", []),
        ("customers", ["--set", "input=customers.jsonl"]),
        ("accounts", []),
        ("flight_alerts", []),
        ("nested_orders", []),
        ("dataset_parameters", ["--as-of", "2018-04-06", "--set", "region=central"]),
    ],
)
def test_scenario_gives_the_expected_records(example, name, arguments):
    folder = example(name)
    result = refold("run", folder / "pipeline.yaml", *arguments)
    assert result.returncode == 0, result.stderr
    assert_expected(folder, folder / "out")


def test_customers_to_avro_keeps_the_names_of_untouched_types(example):
    folder = example("customers")
    assert refold("run", "pipeline.yaml", "--set", "format=avro", cwd=folder).returncode == 0
    with open(folder / "out/customers.avro", "rb") as stream:
        reader = fastavro.reader(stream)
        assert list(reader) == CUSTOMERS
    assert reader.writer_schema["fields"][2]["type"]["items"]["name"] == "Device"


def test_customers_to_parquet(example):
    folder = example("customers")
    assert refold("run", "pipeline.yaml", "--set", "format=parquet", cwd=folder).returncode == 0
    assert pq.read_table(folder / "out/customers.parquet").to_pylist() == CUSTOMERS


@pytest.mark.parametrize("source", ["customers.avro", "customers.jsonl"])
def test_customers_to_hdfs_under_a_named_profile(example, hdfs_cluster, source):
    folder = example("customers")
    (folder.parent / "refold.yaml").write_text(
        f"""
        profiles:
          cluster:
            threads: 2
            parameters:
              out: hdfs://warehouse/scenario/{source}
            connections:
              warehouse:
                namenodes: [127.0.0.1:{hdfs_cluster.port}]
        """
    )
    result = refold("run", "pipeline.yaml", "--profile", "cluster", "--set", f"input={source}", cwd=folder)
    assert result.returncode == 0, result.stderr
    copied = refold("convert", f"{hdfs_cluster.url}/scenario/{source}/*.jsonl", "-")
    assert [json.loads(line) for line in copied.stdout.splitlines()] == CUSTOMERS


def test_dataset_parameters_from_hdfs(example, hdfs_cluster):
    folder = example("dataset_parameters")
    client = hdfs.InsecureClient(f"http://127.0.0.1:{hdfs_cluster.port}")
    client.upload("/datasets", str(folder))
    pipeline = folder / "pipeline.yaml"
    pipeline.write_text(pipeline.read_text().replace("from: ", f"from: {hdfs_cluster.url}/datasets/"))
    result = refold("run", pipeline, "--as-of", "2018-04-06", "--set", "region=central")
    assert result.returncode == 0, result.stderr
    assert_expected(folder, folder / "out")


def test_each_order_with_a_bad_quantity_is_one_whole_reject(example):
    folder = example("nested_orders")
    report = json.loads(refold("run", folder / "pipeline.yaml", "--json").stdout)
    orders = json_lines(folder / "orders.jsonl")
    bad = [
        number
        for number, order in enumerate(orders, 1)
        if "n/a" in [line["quantity"] for line in order["lines"]]
    ]
    rejects = json_lines(folder / "out/rejects.jsonl")
    assert bad
    assert [reject["number"] for reject in rejects] == bad
    assert report["rejected"] == len(bad)
    for reject in rejects:
        order = orders[reject["number"] - 1]
        del order["buyer"]["card"]
        for line in order["lines"]:
            del line["note"]
        assert reject["record"] == order
        assert (reject["file"], reject["step"]) == (str(folder / "orders.jsonl"), "update")
        assert "n/a" in reject["reason"]
