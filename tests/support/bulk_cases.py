"""Random cases that hold the kernels of `avpath.arrow` equal to Arrow and numpy."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from avpath.arrow import bulk, columns
from avpath.kernels import gathering, utf8

ALPHABETS = ["ab", "aA", "oO@`[{\0 ", "kKiI\u212a\u0130é", "aAéÉß😀"]


def check_bulk(chance):
    counts = np.array([chance.choice([0, 0, 1, 3, 7, 8, 9, 40]) for _ in range(chance.randrange(30))], int)
    assert gathering.owners(counts).tolist() == np.repeat(np.arange(len(counts)), counts).tolist()
    texts = random_texts(chance)
    check_take(chance, texts)
    check_utf8(chance)
    for wanted in {*texts.drop_null().to_pylist()[-4:], "", "k"}:
        for ignores_case in (False, True):
            prepare = pc.utf8_lower if ignores_case else lambda text: text
            target = prepare(pa.scalar(wanted)).as_py()
            found = bulk.equal_texts(texts, target, ignores_case)
            expected = pc.equal(prepare(texts), target).fill_null(False)
            assert found is None or found.tolist() == expected.to_pylist()


def check_utf8(chance):
    data = bytearray("".join(chance.choices("aé€😀\ud7ff\U0010ffff", k=chance.randrange(150))).encode())
    for _ in range(chance.choice([0, 1, 2]) if data else 0):
        data[chance.randrange(len(data))] = chance.choice(b"a\x80\x8f\x90\xa0\xc1\xc2\xe0\xed\xf0\xf4\xf5")
    cuts = [0, *sorted(chance.choices(range(len(data) + 1), k=chance.randrange(2))), len(data)]
    pieces = [data[start:end] for start, end in pairwise(cuts)]
    expected = all(piece.decode(errors="ignore").encode() == piece for piece in pieces)
    assert utf8.are_texts(np.frombuffer(data, np.uint8), np.array(cuts, np.int32)) == expected


def random_texts(chance):
    """A slice of texts that are alike, whose nulls may hide bytes."""
    letters = chance.choice(ALPHABETS)
    stem = chance.choices(letters, k=chance.choice([0, 1, 5, 8, 9, 16, 17, 31, 32, 33, 70]))

    def varied():
        text = [chance.choice(letters) if chance.random() < 0.03 else letter for letter in stem]
        text = [letter.swapcase() if chance.random() < 0.1 else letter for letter in text]
        return "".join(text[: chance.choice([None, None, -1, 3])])

    whole = pa.array([varied() for _ in range(chance.randrange(40))], pa.string())
    if chance.random() < 0.5:
        valid = pa.array([chance.random() < 0.8 for _ in whole], pa.bool_())
        whole = pa.Array.from_buffers(pa.string(), len(whole), [valid.buffers()[1], *whole.buffers()[1:]])
    return whole[chance.randrange(4) : chance.choice([None, -2])]


def check_take(chance, texts):
    strays = chance.choice([0, 0, 0, 1])
    picks = [chance.randint(-strays, max(len(texts) - 1, 0) + strays) for _ in range(chance.randrange(40))]
    indexes = np.array(picks, chance.choice([np.int32, np.int64]))
    present = chance.choice([None, np.array([chance.random() < 0.7 for _ in picks], bool)])
    taken = columns.take_texts(texts, indexes, present)
    try:
        expected = texts.take(pa.array(indexes, mask=None if present is None else ~present))
    except pa.ArrowIndexError:
        assert taken is None
        return
    if len(texts):
        taken.validate(full=True)
        assert taken.equals(expected)
