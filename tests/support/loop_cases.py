"""Random calls of the functions that have compiled loops, held equal to the same loops interpreted."""

import datetime as dt
import hashlib
import hmac
import math
from unittest.mock import patch

import pyarrow as pa

from avpath.functions import digests
from avpath.kernels import Patience, loops
from support.function_calls import printed
from support.json_cases import random_number

PATTERNS = [
    "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "EEEE, d MMMM yyyy h:mm a",
    "dd MMM yyyy[ HH:mm[:ss]] z",
    "yyyyMMddHHmmssSSS",
    "yyyy-DDD HH Z",
    "yyyy年M月d日",
]


def in_both_lanes(action, *arguments):
    """What `action` gives with its loops interpreted, which must be what it gives with them compiled."""
    results = []
    for elements in (math.inf, -1):
        with patch.object(loops, "_patience", Patience(elements)):
            results.append(action(*arguments))
    assert results[0] == results[1]
    return results[0]


def _damaged(chance, text):
    for _ in range(chance.choice([0, 0, 1, 3])):
        at = chance.randrange(len(text) + 1)
        splinter = chance.choice(["", "0", "9", "9" * 20, " ", "-", "+", ":", ".", "Z", "é", "Mar", "\0"])
        text = text[:at] + splinter + text[at + chance.choice([0, 1, 1, 99]) :]
    return text


def check_loops(chance):
    start, pattern = dt.datetime(1, 1, 2, tzinfo=dt.UTC), chance.choice(PATTERNS)
    moments = [start + dt.timedelta(days=chance.uniform(0, 3_652_000)) for _ in range(chance.randint(1, 20))]
    texts = [_damaged(chance, text) for text in in_both_lanes(printed, "format_date", moments, pattern)]
    in_both_lanes(printed, "try_timestamp", [*texts, None], pattern)
    in_both_lanes(printed, "try_timestamp", [_damaged(chance, moment.isoformat()) for moment in moments])

    numbers = [_damaged(chance, random_number(chance)) for _ in range(20)]
    in_both_lanes(printed, "try_long", numbers)
    in_both_lanes(printed, "try_decimal", numbers, 30, chance.randrange(20))

    lists = [
        chance.choice([None, [chance.randrange(5) for _ in range(chance.randrange(8))]]) for _ in moments
    ]
    in_both_lanes(printed, "distinct", pa.array(lists, pa.list_(pa.int64())))

    messages = [chance.randbytes(chance.randrange(70)) for _ in range(chance.choice([1, 63, 65, 130]))]
    key = chance.choice([None, chance.randbytes(chance.randrange(100))])
    with patch.object(digests, "_FEWEST_FOR_LANES", 0):
        found = digests.hex_digests(pa.array([b"before", *messages])[1:], key).to_pylist()
    hashes = (hashlib.sha256(each) if key is None else hmac.new(key, each, "sha256") for each in messages)
    assert found == [each.hexdigest() for each in hashes]
