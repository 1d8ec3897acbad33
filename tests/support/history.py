import json
import os
import signal
import textwrap
from itertools import count

from typer.testing import CliRunner

import refold
from refold.cli.app import make_app
from refold.connectors.files.local import Local


def saved(folder, text, name="pipeline.yaml"):
    (folder / name).write_text(textwrap.dedent(text))
    return refold.load(folder / name)


def put(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def command(*arguments):
    """What the command prints, run in this process. Its errors are raised."""
    return CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False).stdout


def die_at_the_first_batch(path, home):
    os.environ["REFOLD_HOME"] = str(home)
    refold.load(path).run(on_progress=lambda _: os.kill(os.getpid(), signal.SIGKILL))


def die_after_a_rename(path, last_rename):
    renames, rename = count(), Local.rename

    def rename_and_die(self, *arguments, **options):
        rename(self, *arguments, **options)
        if next(renames) == last_rename:
            os.kill(os.getpid(), signal.SIGKILL)

    Local.rename = rename_and_die
    refold.load(path).run()
