"""Commits all the outputs of a run, or none of them."""

import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Self

from refold.errors import RunError
from refold.formats.endings import COMPRESSION_ENDINGS
from refold.output.conflicts import check_destinations
from refold.output.destination import Destination
from refold.output.lock import Lock
from refold.output.outputs import DeviceOutput, Output, StagedOutput, is_device
from refold.output.runs import new_run_name
from refold.output.target import Target, remove_empty
from refold.storage.location import File, Location
from refold.storage.staging import Journal

__all__ = ["Output", "Transaction", "check_destinations"]


class Transaction:
    """Use it in a `with` block: whatever is not committed by its end is removed."""

    def __init__(self, inputs: Sequence[File]) -> None:
        self._inputs = inputs
        self._run = new_run_name()
        self._outputs: list[Output] = []
        self._targets: set[Target] = set()  # ours, and numbered ones that a killed run may have left
        self._new_folders: list[Location] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for output in self._outputs:
            output.close()
        # Errors here would hide why the run ended, and the next run removes whatever stays.
        with suppress(OSError, RunError):
            if any(target.runs_with(".plan") or target.runs_with(".journal") for target in self._targets):
                with Lock(self._targets):
                    self._recover()
        for target in self._targets:
            with suppress(OSError, RunError):
                target.discard(self._run)
        remove_empty([*(target.staging for target in self._targets), *self._new_folders])

    def open(self, destination: Destination) -> Output:
        with destination.location.explaining("write"):
            check_destinations([*(output.destination for output in self._outputs), destination], self._inputs)
            if is_device(destination.location):
                self._outputs.append(DeviceOutput(destination))
            else:
                self._outputs.append(StagedOutput(destination, self._choose_target(destination), self._run))
        return self._outputs[-1]

    def commit(self) -> list[list[Location]]:
        """Returns the files written for each output, in the order of opening."""
        staged = [output for output in self._outputs if isinstance(output, StagedOutput)]
        # Devices come last: what they got cannot be taken back.
        for output in sorted(self._outputs, key=lambda output: output not in staged):
            with output.destination.location.explaining("write"):
                output.finish()
        while outrun := self._try_commit(staged):
            for output in outrun:
                with output.destination.location.explaining("write"):
                    output.move_to(self._choose_target(output.destination))
        return [output.files for output in self._outputs]

    def _choose_target(self, destination: Destination) -> Target:
        target = Target.at(destination.location, destination.single_file)
        if destination.layout.mode == "create":
            target = next(self._free_targets(destination))
        elif (entry := target.location.stat()) and entry.is_folder == target.single_file:
            found, wanted = ("folder", "false") if entry.is_folder else ("file", "true")
            raise RunError(
                f"cannot write {destination.location}: it is a {found}\n"
                f"write to another path, or set `single_file: {wanted}`"
            )
        if (target.staging / f"{self._run}.open").stat():
            raise RunError(
                f"cannot write {target.location}: a `create` output of this run takes the same name"
            )
        folder = target.folder
        while folder != folder.parent and not folder.stat():
            self._new_folders.append(folder)
            folder = folder.parent
        self._targets.add(target)
        target.create(f"{self._run}.open").close()  # fails now if we may not write here
        if target.leftovers():  # they may be what fills the disk
            with Lock([target]):
                target.remove(target.leftovers())
        return target

    def _free_targets(self, destination: Destination) -> Iterator[Target]:
        for location in _numbered(destination.location, destination.single_file):
            target = Target.at(location, destination.single_file)
            if target.is_free():
                yield target
            elif target.staging.stat():
                self._targets.add(target)

    def _try_commit(self, outputs: list[StagedOutput]) -> list[StagedOutput]:
        """Commits, unless another run has taken the names of some `create` outputs: those are returned."""
        with Lock(self._targets) as lock:
            self._recover()
            outrun = [output for output in outputs if _has_lost_its_name(output)]
            if outrun:
                return outrun
            journals: dict[Target, Journal] = {}
            for output in outputs:
                with output.destination.location.explaining("write"):
                    journal = output.plan()
                if journal:
                    journals[output.target] = journal
            lock.verify()
            self._publish(journals)
        return []

    def _publish(self, journals: dict[Target, Journal]) -> None:
        """Nothing that readers see changes before every output has its journal."""
        if len(journals) <= 1 and all(target.single_file for target in journals):
            _for_each(journals, lambda target: target.apply(self._run, journals[target]))  # one atomic rename
            return
        first, *others = journals
        _for_each(journals, lambda target: target.write_plan(self._run, journals[target]))
        _for_each([first], lambda target: target.confirm_plan(self._run))
        try:
            _for_each(others, lambda target: target.confirm_plan(self._run))
            _for_each(journals, lambda target: target.apply(self._run, journals[target]))
            _for_each(journals, lambda target: target.remove([f"{self._run}.journal"]))
        except RunError as error:
            kept = "the results are kept, and will be in place after the next run at the latest"
            raise RunError(f"{error}\n{kept}") from error

    def _recover(self) -> None:
        """Ends every commit that was cut short. One journal, in any output, decides it for all of them."""
        decided: set[str] = set()
        _for_each(self._targets, lambda target: decided.update(target.runs_with(".journal")))
        _for_each(self._targets, lambda target: target.decide_plans(decided))
        _for_each(self._targets, Target.complete_journals)


def _for_each(targets: Iterable[Target], action: Callable[[Target], None]) -> None:
    for target in targets:
        with target.location.explaining("write"):
            action(target)


def _has_lost_its_name(output: StagedOutput) -> bool:
    with output.target.location.explaining("write"):
        return output.destination.layout.mode == "create" and not output.target.is_free()


def _numbered(location: Location, single_file: bool) -> Iterator[Location]:
    """`out.csv.gz`, `out_1.csv.gz`, `out_2.csv.gz`, ..."""
    stem, ending = posixpath.splitext(location.name) if single_file else (location.name, "")
    if ending.lower() in COMPRESSION_ENDINGS:
        stem, format_ending = posixpath.splitext(stem)
        ending = format_ending + ending
    yield location
    for number in itertools.count(1):
        yield location.parent / f"{stem}_{number}{ending}"
