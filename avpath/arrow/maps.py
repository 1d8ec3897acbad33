"""Maps that stand for objects, in which a null value is as good as no key."""

import pyarrow as pa

from avpath.arrow import columns


def without_null_values(maps: pa.Array) -> pa.Array:
    kept = columns.validity(columns.spans(maps)[1].field(1))
    return maps if kept is None else columns.keeping(maps, kept)
