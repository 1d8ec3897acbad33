"""Shows a run: a progress bar on a terminal, and the counts at its end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from refold.execution.report import Report
    from refold.execution.run import Progress


@contextmanager
def progress_bar() -> "Iterator[Callable[[Progress], None] | None]":
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def show(now: "Progress") -> None:
            bar.update(
                task,
                completed=now.bytes_read,
                total=now.bytes_in_all,
                description=f"{now.records_read:,} read",
            )

        yield show


def summary(report: "Report") -> str:
    lines = [
        f"{report.read:,} read, {report.written:,} written, {report.filtered:,} filtered, "
        f"{report.rejected:,} rejected in {report.seconds:.2f} s"
    ]
    for output in report.outputs:
        more = f" and {len(output.files) - 1:,} more files" if len(output.files) > 1 else ""
        lines.append(f"  {output.records:,} to {output.files[0] if output.files else 'no file'}{more}")
    if report.rejected:
        lines.append(f"  {report.rejected:,} rejected to {report.rejects}")
    return "\n".join(lines)
