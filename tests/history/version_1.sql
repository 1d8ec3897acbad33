-- A history as format version 1 holds it. Every later refold must read it.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, status TEXT NOT NULL, error TEXT, file BLOB NOT NULL, details TEXT NOT NULL
);
CREATE INDEX unfinished ON runs (id) WHERE status IN ('Created', 'InProgress');
INSERT INTO runs VALUES (7, 'Complete', NULL, CAST('/jobs/orders.yaml' AS BLOB), '{
    "pipeline": "orders", "file": "/jobs/orders.yaml", "is_script": false, "profile": "local",
    "parameters": {"region": "central"}, "withheld": [], "as_of": "2018-04-06", "destinations": {},
    "profile_data": false, "created": "2018-04-06T01:00:00.000+00:00", "started": "2018-04-06T01:00:00.000+00:00",
    "ended": "2018-04-06T01:00:02.000+00:00", "read": 3, "written": 2, "filtered": 1, "rejected": 0, "seconds": 2.0,
    "inputs": ["/jobs/in.csv"],
    "outputs": [{"id": "main.to", "flow": "main", "records": 2, "files": ["/jobs/out.csv"]}], "rejects": null,
    "steps": [{"id": "main.1", "title": "filter", "records": 2, "filtered": 1, "rejected": 0, "seconds": 0.5}],
    "data_profile": []
}');
PRAGMA user_version = 1;
