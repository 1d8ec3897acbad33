import random

import pyarrow as pa
import pytest

from refold.relational.groups import Groups


@pytest.mark.parametrize("width", range(10))
@pytest.mark.parametrize("strays", [[], [None], [b""], [b"\0" * 3, b"\0" * 5]])
def test_short_keys_are_numbered_as_they_first_appear(width, strays):
    rng = random.Random(width)
    groups, seen = Groups(pa.binary()), {}
    for extra in ([], [], strays, []):
        keys = [bytes(rng.choices(b"\0a\xff", k=width)) for _ in range(60)] + extra
        stored = pa.array([b"cut off", *keys], pa.binary())
        numbers = groups.add(pa.chunked_array([stored[1:20], stored[:0], stored[20:]]))
        assert numbers.tolist() == [seen.setdefault(key, len(seen)) for key in keys]
        assert groups.keys.to_pylist() == list(seen)
