"""Gives a destination of any kind the winners of a merge in place of the records."""

from refold.commit.merged_siblings import MergedSiblings
from refold.commit.siblings import Siblings
from refold.files.output.destination import FileDestination
from refold.plugins.sink import Destination, Table
from refold.relational.changes import Merge, MergingTable


def with_merge(destination: Destination, merge: Merge) -> Destination:
    if isinstance(destination, Siblings):
        return MergedSiblings(destination, merge)
    if isinstance(destination, Table):
        return MergingTable(destination, merge)
    assert isinstance(destination, FileDestination)
    destination.merge = merge
    return destination
