"""Small runs that write numbered records, and a connector that fails on cue."""

import json
import multiprocessing
import os
import resource
import signal
from itertools import count

import pyarrow as pa

from refold.commit.transaction import Transaction
from refold.connectors.files.local import Local
from refold.errors import RunError
from refold.files.layout import Layout
from refold.files.listing import find_files
from refold.files.output.destination import FileDestination
from refold.formats.json.writer import JsonLinesOutput
from refold.plugins.connector import Connector
from refold.storage.location import Location

SCHEMA = pa.schema([("run", pa.string()), ("key", pa.string()), ("n", pa.int64())])

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "pytest",
        "refold.formats.json.writer",
        "refold.commit.transaction",
        "refold.files.output.partitions",
        "refold.connectors.files.webhdfs",
    ]
)


def local(path):
    return Location(Local(), str(path))


def destination(location, schema=SCHEMA, **layout):
    return FileDestination(location, Layout(**layout), JsonLinesOutput(), schema)


def records(run, keys="abc"):
    return [{"run": run, "key": key, "n": n} for n, key in enumerate(keys)]


def send(transaction, to, rows, batch_size=1000):
    output = transaction.open(to)
    for batch in pa.Table.from_pylist(rows, SCHEMA).to_batches(batch_size):
        output.write(to.prepare(batch, fast=False))


def write(rows, *destinations, batch_size=1000):
    with Transaction([]) as transaction:
        for to in destinations:
            send(transaction, to, rows, batch_size)
        return transaction.commit()


def fail(*destinations):
    """A run that ends without a commit."""
    with Transaction([]) as transaction:
        for to in destinations:
            send(transaction, to, records("failed"))


def read(location):
    found = []
    for file in find_files(location):
        with file.open() as stream:
            found += map(json.loads, stream.read().splitlines())
    return found


def tree(location):
    """Every path below a folder, hidden ones too, but for the marks of success."""
    paths = []
    for name, entry in location.entries().items():
        below = tree(location / name) if entry.is_folder else []
        paths += [f"{name}/{path}" for path in below] or [name + "/" * entry.is_folder]
    return sorted(path for path in paths if path != "_SUCCESS")


def watched(location, hook):
    """`location` on a connector that calls `hook(operation, path)` before each change and listing."""
    inner = location.connector

    def forward(operation):
        def call(self, path, *arguments, **options):
            if operation in ("create", "rename", "delete", "entries"):
                hook(operation, path)
            return getattr(inner, operation)(path, *arguments, **options)

        return call

    operations = ("url", "canonical", "stat", "entries", "read", "create", "rename", "delete")
    model = type("Watched", (Connector,), {name: forward(name) for name in operations})
    return Location(model(scheme=inner.scheme, authority=inner.authority), location.path)


def at_change(number, action):
    """A hook that calls `action` before the change of that number."""
    changes = count()
    return lambda operation, _: operation != "entries" and next(changes) == number and action()


def in_process(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


def write_until_killed(rows, folder, layouts, change, may_commit=True):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    folder = watched(folder, at_change(change, die))
    if not may_commit:
        folder = watched(
            folder, lambda operation, path: operation == "create" and path.endswith(".plan") and die()
        )
    write(rows, *(destination(folder / name, **layout) for name, layout in layouts.items()))


def write_with_size_limit(rows, to, size, message):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        write(rows, *to, batch_size=50)
    except RunError as error:
        message.send(str(error))


def write_together(barrier, rows, destinations):
    barrier.wait()
    write(rows, *destinations)
