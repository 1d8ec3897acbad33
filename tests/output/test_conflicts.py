import pytest

from refold.commit.conflicts import check_destinations
from refold.commit.transaction import Transaction
from refold.errors import PipelineError, RunError
from refold.files.listing import find_files
from support.outputs import destination, local, read, records, tree, write


@pytest.fixture
def root(tmp_path):
    write(records("x"), destination(local(tmp_path / "in/a.jsonl")), destination(local(tmp_path / "parts")))
    (tmp_path / "alias").symlink_to(tmp_path / "in")
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "in/a.jsonl")
    (tmp_path / "parts/part-000007.jsonl").symlink_to(tmp_path / "in/a.jsonl")
    return local(tmp_path)


@pytest.mark.parametrize("mode", ["overwrite", "create", "append"])
@pytest.mark.parametrize(
    ("source", "output", "text"),
    [
        ("in/a.jsonl", "in/a.jsonl", "is also an input"),
        ("in/a.jsonl", "alias/a.jsonl", "is also an input"),
        ("in/a.jsonl", "link.jsonl", "is also an input"),
        ("link.jsonl", "in/a.jsonl", "is also an input"),
        ("parts", "parts", "holds the input"),
        ("parts/part-000007.jsonl", "parts", "holds the input"),
        ("in", "alias/deeper/b.jsonl", "would be read as an input"),
        ("in/*.jsonl", "in/b.jsonl", "would be read as an input"),
        ("in/**/*.jsonl", "in/folder", "would be read as an input"),
        ("in/a.jsonl", ".refold-staging/b.jsonl", "keeps for unfinished work"),
    ],
)
def test_an_output_that_is_an_input_is_refused(root, source, output, text, mode):
    before = tree(root)
    with pytest.raises(PipelineError, match=text), Transaction(find_files(root / source)) as transaction:
        transaction.open(destination(root / output, mode=mode))
    assert tree(root) == before


@pytest.mark.parametrize(
    ("source", "output"),
    [("in/a.jsonl", "in/b.jsonl"), ("in/a.jsonl", "in"), ("in/*.jsonl", "in/out/b.jsonl"), ("in", "in2")],
)
def test_an_output_beside_its_input_is_written(root, source, output):
    with Transaction(find_files(root / source)) as transaction:
        transaction.open(destination(root / output))
        [[file]] = transaction.commit()
    assert (read(file), read(root / "in/a.jsonl")) == ([], records("x"))


@pytest.mark.parametrize(
    ("first", "second"),
    [("in/b.jsonl", "alias/b.jsonl"), ("o", "o/k=1"), ("o/part-000000.jsonl", "o"), ("b.csv", "b.csv/c.csv")],
)
def test_outputs_that_collide_are_refused(root, first, second):
    with pytest.raises(PipelineError, match=r"twice|collides") as raised:
        check_destinations([destination(root / first), destination(root / second)], [])
    assert [mistake.at for mistake in raised.value.mistakes] == [(1,)]


def test_a_numbered_name_cannot_replace_another_output(root):
    with pytest.raises(RunError, match="takes the same name"):
        write([], destination(root / "in/a.jsonl", mode="create"), destination(root / "in/a_1.jsonl"))
    assert tree(root / "in") == ["a.jsonl"]
