"""Runs a whole step with ample and with very little memory, which must make no difference."""

import random
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from avpath.values import to_records
from refold.errors import PipelineError
from refold.plugins.binding import Binding
from refold.plugins.processor import Records, Workspace
from refold.relational.spool import RecordSpool
from support.pipelines import run_steps

AMPLE, TINY = 1 << 30, 24_000
BATCH_ROWS = 70
ORDERS = pa.schema(
    {
        "id": pa.int64(),
        "shop": pa.int64(),
        "city": pa.string(),
        "price": pa.float64(),
        "tags": pa.list_(pa.struct({"n": pa.int64()})),
    }
)


def random_orders(seed, count=400):
    """Half of the rows share one shop and one city, and any value but the id may be null."""
    rng = random.Random(seed)
    spread = rng.choice([1, 10**15])

    def sometimes(value):
        return None if rng.random() < 0.15 else value

    def skewed():
        return rng.choice([0, rng.randint(-60, 60)])

    rows = [
        {
            "id": number,
            "shop": sometimes(skewed() * spread),
            "city": sometimes(f"{rng.choice('cC')}{skewed()}"),
            "price": sometimes(rng.uniform(-1, 1) * 10 ** rng.randint(0, 12)),
            "tags": sometimes([{"n": sometimes(rng.randint(0, 9))} for _ in range(rng.randint(0, 3))]),
        }
        for number in range(count)
    ]
    return pa.Table.from_pylist(rows, ORDERS)


def origin_of(row, side=0):
    """Descending, as after a sort, so that no step can take the order from them."""
    return 1_000_000 * (side + 1) - row


def run_whole(processor, table, memory, **flows):
    """The records, and the origin of each."""
    step = processor.bind(table.schema, Binding(flows={name: flow.schema for name, flow in flows.items()}))
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(memory, 2, Path(folder))
        inputs = enumerate(zip(step.prepare, [table, *flows.values()], strict=True))
        spools = [_spooled(prepare, data, side, workspace) for side, (prepare, data) in inputs]
        records, origins = [], []
        for part in step.run(spools, workspace):
            assert part.batch.schema.equals(step.schema, check_metadata=True)
            part.batch.validate(full=True)
            records += to_records(part.batch)
            origins += part.origins.tolist()
        for spool in spools:
            spool.discard()
        assert not list(workspace.folder.iterdir())
    return records, origins


def _spooled(prepare, table, side, workspace):
    spool = RecordSpool(prepare.schema, workspace.memory // 4, workspace.folder)
    for batch in table.to_batches(BATCH_ROWS):
        spool.append(Records(prepare.apply(batch), origin_of(spool.rows + np.arange(len(batch)), side)))
    spool.close()
    return spool


def run_both_ways(processor, table, **flows):
    result = run_whole(processor, table, AMPLE, **flows)
    assert run_whole(processor, table, TINY, **flows) == result
    return result


def sorted_by(rows, *keys):
    """The reference order for (name, descending) keys: stable, with nulls last."""
    for name, descending in reversed(keys):
        present = [row for row in rows if row[name] is not None]
        present.sort(key=lambda row: row[name], reverse=descending)
        rows = present + [row for row in rows if row[name] is None]
    return rows


def grouped(rows, *names):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def mistake_text(records, steps, **options):
    with pytest.raises(PipelineError) as caught:
        run_steps(records, steps, **options)
    return str(caught.value)
