from support.pipelines import json_lines
from support.server import client_of, start_job, wait_for


def test_dataset_parameters_runs_with_its_region_overridden(example):
    folder = example("dataset_parameters")
    with client_of(folder) as client:
        answer = start_job(client, 123, {"region": "central"}, execution="photon", asOf="2018-04-06")
        assert answer.status_code == 201
        assert answer.json().keys() == {"id", "sessionId", "reason"}
        assert answer.json()["reason"] == "JobStarted"
        job = wait_for(client, answer.json()["id"])
        assert client.get(f"/v4/jobGroups/{job['id']}/status").json() == "Complete"
    assert (job["parameters"]["region"], job["asOf"]) == ("central", "2018-04-06")
    assert str(folder / "variable/census-central.csv") in job["inputs"]
    for name in ("census.jsonl", "orders.jsonl", "pos.jsonl"):
        assert json_lines(folder / "out" / name) == json_lines(folder / "expected" / name)
