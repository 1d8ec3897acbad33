import random

import pytest

from refold.formats.avro.fast_reading import FastDecoder
from refold.formats.avro.fast_writing import FastEncoder
from support.avro_files import read_table, save_blocks, write_table
from support.avro_random import Sample, check_reading, check_writing


@pytest.mark.parametrize("seed", range(40))
def test_lanes_read_alike(seed, tmp_path):
    check_reading(random.Random(seed), tmp_path)


@pytest.mark.parametrize("seed", range(60))
def test_lanes_write_back_what_was_read(seed, tmp_path):
    check_writing(random.Random(seed), tmp_path)


def test_sound_data_stays_on_the_fast_lane(tmp_path, monkeypatch):
    results = []
    for lane, name in ((FastDecoder, "decode"), (FastEncoder, "encode")):

        def spy(*arguments, method=getattr(lane, name)):  # noqa: B008
            results.append(method(*arguments))
            return results[-1]

        monkeypatch.setattr(lane, name, spy)
    for seed in range(40):
        sample = Sample(random.Random(seed))
        blocks = sample.blocks()
        if any(count for count, _ in blocks):
            table = read_table(save_blocks(tmp_path / "in.avro", sample.schema, blocks), fast=True)
            write_table(tmp_path / "out.avro", table, fast=True)
    assert len(results) > 60
    assert None not in results
