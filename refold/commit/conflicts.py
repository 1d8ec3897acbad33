"""Refuses outputs that would harm an input, each other, or what is stored."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from refold.errors import Mistake, PipelineError, RunError
from refold.files.output.destination import FileDestination
from refold.files.output.folders import FolderChange
from refold.files.output.site import Site, is_replaceable
from refold.files.source import files_among
from refold.files.staging import is_partition, is_staging, part_name
from refold.files.table_logs import refuse_output_in_table
from refold.plugins.sink import Destination, Table
from refold.plugins.source import Input
from refold.storage.location import File, Location, path_below

_OTHER_PATH = "write to another path"


def check_destinations(
    destinations: Sequence[Destination], inputs: Sequence[Input], tables: Sequence[Location] = ()
) -> None:
    """Raises `PipelineError`; the `at` of each mistake is the destination's index. Writes nothing."""
    mistakes, earlier = [], list[tuple[FileDestination, str]]()
    input_names = _by_name(files_among(inputs))
    names = set[str]()
    for index, destination in ((at, each) for at, one in enumerate(destinations) for each in one.members()):
        problem = "is written twice" if str(destination) in names else None
        names.add(str(destination))
        if isinstance(destination, FileDestination):
            if destination.location.is_device:
                continue
            name = destination.location.canonical()
            problem = next(_conflicts(destination, name, input_names, earlier), None)
            for read in tables:  # what a plugin source reads: a file, or a folder with all that is in it
                own = read.canonical()
                if name == own or path_below(own, name) or _owns(destination, name, own):
                    problem = f"would overwrite the source {read}"
            earlier.append((destination, name))
            for table in (other for other in destinations if isinstance(other, Table)):
                if path_below(str(table), str(destination.location)):
                    problem = f"lies in the table {table}"
        if problem:
            mistakes.append(Mistake(f"the output {destination} {problem}", (index,), _OTHER_PATH))
    if mistakes:
        raise PipelineError(mistakes)


def check_stored(destination: Destination, others: Sequence[Destination], inputs: Sequence[File]) -> None:
    """Raises `RunError` for what the commit would refuse, whatever the records are. Writes nothing."""
    if isinstance(destination, Table) and (stored := destination.stored_schema()) is not None:
        from refold.schemas.evolution import drifted

        if destination.mode is None and destination.has_records():
            raise RunError(
                f"cannot write {destination}: that would drop its records\n"
                "  set `mode: append` or `mode: merge` to keep them, or `mode: overwrite` to drop them"
            )
        if destination.mode not in (None, "overwrite"):
            drifted(stored, destination.schema, destination)
    elif isinstance(destination, FileDestination) and not destination.location.is_device:
        refuse_output_in_table(destination.location)
        with suppress(OSError):  # the commit reports it, if it lasts
            *_, site = Site.all_for(destination)
            if destination.roll is None:
                site.refuse_other_kind()
            if site.single_file and destination.merge and (file := site.stored_file()):
                from refold.files.output.drift import refuse_drift

                refuse_drift(destination, [file], [])
            if not site.single_file and not site.is_committing():
                neighbours = {
                    other.location.canonical() for other in others if isinstance(other, FileDestination)
                }
                FolderChange(destination, site, neighbours | {file.canonical for file in inputs}).look_ahead()


def _conflicts(
    destination: FileDestination,
    name: str,
    inputs: dict[str, File],
    earlier: list[tuple[FileDestination, str]],
) -> Iterator[str]:
    if any(map(is_staging, name.split("/"))):
        yield "has a name that refold keeps for unfinished work"
    if name in inputs:
        yield "is also an input"
    if not destination.single_file:
        for input_name, file in inputs.items():
            if is_replaceable(path_below(name, input_name) or ""):
                yield f"holds the input {file}"
    example = name if destination.single_file else posixpath.join(name, _example_part(destination))
    for pattern in {file.found_by for file in inputs.values()}:
        if pattern and pattern.would_take(example):
            yield f"would be read as an input from {pattern.root} the next time"
    for other, other_name in earlier:
        if name == other_name:
            yield "is written twice"
        elif _owns(destination, name, other_name) or _owns(other, other_name, name):
            yield f"collides with the output {other.location}"


def _by_name(inputs: Sequence[File]) -> dict[str, File]:
    """An input may be a link: neither the link nor what it leads to may be replaced."""
    folder_name = cache(Location.canonical)
    return {
        name: file
        for file in inputs
        for name in (file.canonical, posixpath.join(folder_name(file.location.parent), file.location.name))
    }


def _example_part(destination: FileDestination) -> str:
    return posixpath.join(
        *(f"{name}=0" for name in destination.partition_by), part_name(0, destination.ending)
    )


def _owns(destination: FileDestination, name: str, path: str) -> bool:
    if (relative := path_below(name, path)) is None:
        return False
    return destination.single_file or is_replaceable(relative) or all(map(is_partition, relative.split("/")))
