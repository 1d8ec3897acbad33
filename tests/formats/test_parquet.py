import datetime as dt
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from avpath import types
from avpath.arrow.needs import EVERYTHING, NOTHING, prune
from avpath.arrow.type_names import parse_type
from avpath.values import from_records, to_records
from refold.errors import RunError
from refold.formats.parquet import storage
from refold.formats.parquet import writer as writing
from refold.formats.parquet.reader import ParquetInput
from refold.formats.parquet.writer import ParquetOutput
from refold.plugins.format import Split
from refold.schemas.conforming import conformer
from refold.schemas.declared import declared_schema
from support.files import decode_all, local_file, read_records
from support.typed_records import random_batch
from support.writing import write_batches


def write(path, *batches, existing=None, **options):
    return write_batches(ParquetOutput(**options), path, batches[0].schema, batches, existing)


def foreign(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def reader(*paths, declared=None, **options):
    return ParquetInput(**options).open([local_file(path) for path in paths], declared)


def routes(field, route=()):
    yield route
    while types.is_array(field) or types.is_map(field):
        field = types.member(field)
    for child in field.type if types.is_record(field) else ():
        yield from routes(child, (*route, child.name))


@pytest.mark.parametrize("seed", range(60))
def test_every_type_comes_back_whole_or_pruned(tmp_path, seed):
    batch = random_batch(random.Random(seed))
    source = reader(write(tmp_path / "a", batch, batch[:0], batch[3:]))
    assert source.infer(full=False).schema.equals(batch.schema, check_metadata=True)
    for needs in [NOTHING, *(frozenset({route}) for route in routes(types.root_field(batch.schema)))]:
        expected = to_records(conformer(batch.schema, prune(batch.schema, needs))(batch))
        assert read_records(source, needs) == expected + expected[3:]


@pytest.mark.parametrize("group_leaves", [1, 1000])
@pytest.mark.parametrize("seed", range(20))
def test_row_groups_made_apart_join_to_the_file_that_one_writer_makes(
    tmp_path, monkeypatch, seed, group_leaves
):
    monkeypatch.setattr(writing, "_GROUP_LEAVES", group_leaves)
    monkeypatch.setattr(writing, "_GROUP_BYTES", 0)
    batches = [batch := random_batch(random.Random(seed)), *(batch[row:] for row in range(len(batch)))] * 2
    settings, real = [], pq.ParquetWriter
    monkeypatch.setattr(
        pq, "ParquetWriter", lambda *args, **given: settings.append(given) or real(*args, **given)
    )
    joined = write(tmp_path / "joined", *batches)
    bound = ParquetOutput().bind(batch.schema)
    with real(tmp_path / "whole", bound.stored, **settings[-1]) as whole:
        for each in batches:
            whole.write_batch(bound.encode(each, fast=False))
        whole.add_key_value_metadata(storage.details_entry(bound.stored))
    assert pq.ParquetFile(joined).num_row_groups == len(batches) > 2
    assert joined.read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_long_batch_is_cut_into_row_groups(tmp_path):
    batch = pa.record_batch({"n": range(130_000), "tags": [[str(n)] for n in range(130_000)]})
    file = pq.ParquetFile(write(tmp_path / "a", batch, batch))
    assert [file.metadata.row_group(n).num_rows for n in range(3)] == [120_000, 120_000, 20_000]
    assert file.read().to_pylist() == batch.to_pylist() * 2


def test_a_wide_file_is_about_as_small_as_duckdbs(tmp_path):
    numbers = np.random.default_rng(1).integers(10_000, size=(300, 40_000)) / 7
    wide = pa.record_batch({f"c{index}": column for index, column in enumerate(numbers)})
    ours = write(tmp_path / "ours", *(wide[start : start + 5000] for start in range(0, len(wide), 5000)))
    duckdb.from_arrow(pa.table(wide)).write_parquet(str(tmp_path / "theirs"))
    assert ours.stat().st_size < 1.1 * (tmp_path / "theirs").stat().st_size
    assert pq.read_table(ours).equals(pa.table(wide))


def test_other_tools_read_unions_and_empty_records(tmp_path):
    schema = declared_schema({"u": "long | string", "e": "record<>", "n": "null", "m": "map<array<int>>"})
    path = write(tmp_path / "a.parquet", from_records([{"u": "x", "e": {}, "m": {"k": [1]}}, {}], schema))
    first = ({"$tag": 1, "long": None, "string": "x"}, {"$empty": None}, None, {"k": [1]})
    assert duckdb.read_parquet(str(path)).fetchall() == [first, (None,) * 4]
    assert pq.read_table(path).to_pylist(maps_as_pydicts="strict")[0] == dict(zip("uenm", first, strict=True))


def test_avro_details_survive(tmp_path):
    suit = types.with_details(pa.field("value", pa.string(), False), {"name": "Suit", "symbols": ["A"]})
    field = types.with_details(pa.field("m", pa.map_(pa.string(), suit)), {"doc": "é"}, types.FIELD_DETAILS)
    schema = pa.schema([field], {types.TYPE_DETAILS: b'{"name": "Hand"}'})
    path = write_batches(ParquetOutput(), tmp_path / "a", schema, [])
    assert reader(path).infer(full=False).schema.equals(schema, check_metadata=True)
    assert read_records(reader(path)) == []


@pytest.mark.parametrize("kind", ["array<{}>", "record<a: {}>", "map<{}>"])
def test_the_deepest_allowed_nesting(tmp_path, kind):
    text = "long"
    for _ in range(99):
        text = kind.format(text)
    batch = from_records([{"a": None}], pa.schema([parse_type(text).with_name("a")]))
    assert read_records(reader(write(tmp_path / "a", batch))) == [{"a": None}]


def test_what_a_null_hides_is_not_written(tmp_path):
    hidden = pa.array([False, True])
    required = pa.field("x", pa.string(), False)
    records = pa.StructArray.from_arrays([pa.array(["a", None])], fields=[required], mask=hidden)
    lists = pa.ListArray.from_arrays([0, 1, 2], pa.array(["a", None]), pa.list_(required), mask=hidden)
    path = write(tmp_path / "a", pa.record_batch({"r": records, "l": lists}))
    assert pq.read_table(path).to_pylist() == [{"r": {"x": "a"}, "l": ["a"]}, {"r": None, "l": None}]


def test_a_real_null_in_a_required_field_is_refused(tmp_path):
    records = pa.StructArray.from_arrays([pa.array([1, None])], fields=[pa.field("x", pa.int64(), False)])
    with pytest.raises(RunError, match="'x'"):
        write(tmp_path / "a", pa.record_batch({"r": records}))


def test_small_batches_share_row_groups_and_only_repeating_leaves_get_dictionaries(tmp_path):
    batch = pa.record_batch({"id": range(400), "tags": [["a", "b"]] * 400})
    metadata = pq.read_metadata(write(tmp_path / "a", *[batch] * 700))
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [
        120_000,
        120_000,
        40_000,
    ]
    assert metadata.row_group(0).column(1).has_dictionary_page
    assert metadata.row_group(0).column(0).compression == "SNAPPY"
    unique = pq.read_metadata(write(tmp_path / "b", batch, compression="zstd")).row_group(0).column(0)
    assert (unique.has_dictionary_page, unique.compression, unique.statistics.max) == (False, "ZSTD", 399)


@pytest.mark.parametrize(("run", "is_coded"), [(3, False), (50, True), (120_000, True)])
def test_runs_get_a_dictionary_only_if_they_are_few(tmp_path, run, is_coded):
    path = write(tmp_path / "a", pa.record_batch({"parent": np.arange(120_000) // run}))
    assert pq.read_metadata(path).row_group(0).column(0).has_dictionary_page == is_coded


@pytest.mark.parametrize("group_rows", [700, 50_000, 10**6])
def test_splits_and_chunks_in_any_order_give_each_row_once(tmp_path, group_rows):
    source = reader(foreign(tmp_path / "a", {"n": range(150_000)}, row_group_size=group_rows))
    source = pickle.loads(pickle.dumps(source))
    decode = source.decoder(source.infer(full=False), EVERYTHING, fast=False)
    chunks = [chunk for split in source.splits(source.files[0], 200_000) for chunk in source.chunks(split)]
    with ThreadPoolExecutor(3) as pool:
        batches = [decoded.batch for decoded in pool.map(decode, chunks[::-1])][::-1]
    assert pa.Table.from_batches(batches)["n"].to_pylist() == list(range(150_000))
    assert max(map(len, batches)) < 40_000
    assert decode(chunks[0]).batch == batches[0]
    assert len(decode(next(source.chunks(Split(source.files[0]), small=True))).batch) < 200


def test_unneeded_leaves_are_not_read(tmp_path):
    path = foreign(tmp_path / "a", {"l": [[{"a.b": 1, "c": "damaged"}]]}, compression="none")
    path.write_bytes(path.read_bytes().replace(b"damaged", b"\xff" * 7))
    assert read_records(reader(path), frozenset({("l", "a.b")})) == [{"l": [{"a.b": 1}]}]
    with pytest.raises(RunError, match="UTF8"):
        read_records(reader(path))


def test_foreign_types_are_adopted_also_when_pruned(tmp_path):
    pair = pa.struct({"a": pa.uint8(), "b": pa.dictionary(pa.int8(), pa.string())})
    value = {"a": 1, "b": "x"}
    columns = {
        "large": pa.array([[value]] * 3, pa.large_list(pair)),
        "fixed": pa.array([[value]] * 3, pa.list_(pair, 1)),
        "keyed": pa.array([[(1, value)]] * 3, pa.map_(pa.int8(), pair)),
    }
    source = reader(foreign(tmp_path / "a", columns, row_group_size=2))
    assert read_records(source)[2] == {
        "large": [value],
        "fixed": [value],
        "keyed": [{"key": 1, "value": value}],
    }
    needs = frozenset({("large", "b"), ("fixed", "a"), ("keyed", "key")})
    assert read_records(source, needs)[2] == {
        "large": [{"b": "x"}],
        "fixed": [{"a": 1}],
        "keyed": [{"key": 1}],
    }


def test_int96_timestamps_are_never_cut_or_wrapped(tmp_path):
    last = dt.datetime(9999, 12, 31)
    far = foreign(tmp_path / "a", {"t": [[last, None]]}, use_deprecated_int96_timestamps=True)
    fine = foreign(
        tmp_path / "b", {"t": pa.array([1], pa.timestamp("ns"))}, use_deprecated_int96_timestamps=True
    )
    assert read_records(reader(far)) == [{"t": [last, None]}]
    assert read_records(reader(fine, int96_unit="ns")) == [{"t": "1970-01-01T00:00:00.000000001"}]
    with pytest.raises(RunError, match="set `int96_unit: ns`"):
        read_records(reader(fine))
    with pytest.raises(RunError, match="cannot hold"):
        read_records(reader(far, int96_unit="ns"))


def test_evolved_files(tmp_path):
    old = foreign(tmp_path / "a", {"n": pa.array([1], pa.int32()), "r": [{"x": 1}]})
    new = foreign(tmp_path / "b", {"r": [{"y": "b", "x": "a"}], "n": [2**40]})
    assert read_records(reader(old, new)) == [
        {"n": 1, "r": {"x": 1, "y": None}},
        {"n": 2**40, "r": {"x": "a", "y": "b"}},
    ]
    assert read_records(reader(old, new), frozenset({("r", "y")})) == [{"r": {"y": None}}, {"r": {"y": "b"}}]


def test_a_declared_schema_sets_misfits_aside(tmp_path):
    path = foreign(tmp_path / "a", {"a": [1, 2, 2**40, 4], "b": [2**40, 2, 3, 4]})
    [decoded] = decode_all(reader(path, declared=declared_schema({"a": "int", "b": "int"})))
    assert (decoded.span, list(decoded.positions)) == (4, [1, 3])
    assert [(bad.position, bad.reason[:2]) for bad in decoded.unreadable] == [(0, ".b"), (2, ".a")]
    assert decoded.unreadable[1].text == '{"a":1099511627776,"b":3}'
    with pytest.raises(RunError, match=r"\.a is long"):
        decode_all(reader(path, declared=declared_schema({"a": "date", "b": "long"})))


def test_a_cut_or_foreign_file_is_named(tmp_path):
    path = foreign(tmp_path / "a", {"n": [1]})
    whole = path.read_bytes()
    for size in range(0, len(whole), 4):
        path.write_bytes(whole[:size])
        with pytest.raises(RunError, match="a: the file is truncated"):
            read_records(reader(path))
    path.write_text("id,name\n1,a\n")
    with pytest.raises(RunError, match="not a Parquet file"):
        read_records(reader(path))


def test_damage_to_pages_with_checksums_is_found(tmp_path):
    path = foreign(tmp_path / "a", {"s": ["value"]}, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"value", b"wrong", 1))
    with pytest.raises(RunError, match="checksum"):
        read_records(reader(path))


def test_append_widens_but_keeps_the_table(tmp_path):
    old = write(
        tmp_path / "a", from_records([{"n": 1, "e": {}}], declared_schema({"n": "int", "e": "record<>"}))
    )
    new = from_records([{"n": 2**40}], declared_schema({"e": "record<>", "n": "long"}))
    assert read_records(reader(write(tmp_path / "b", new, existing=old))) == [
        {"n": 1, "e": {}},
        {"n": 2**40, "e": None},
    ]
    with pytest.raises(RunError, match=r"\.n is int there, and string in the new records"):
        write(tmp_path / "c", pa.record_batch({"n": ["x"]}), existing=old)


def test_a_damaged_footer_is_a_run_error_or_harmless(tmp_path):
    path = foreign(tmp_path / "a", {"l": [[1], None, [2]]}, store_schema=False)
    whole = path.read_bytes()
    refused = 0
    for place in range(len(whole) - pq.read_metadata(path).serialized_size - 8, len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        try:
            assert len(read_records(reader(path))) == 3
        except RunError:
            refused += 1
    assert refused > 20
