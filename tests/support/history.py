import json
import textwrap

from typer.testing import CliRunner

import refold
from refold.cli.main import app


def saved(folder, text, name="pipeline.yaml"):
    (folder / name).write_text(textwrap.dedent(text))
    return refold.load(folder / name)


def put(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def command(*arguments):
    """What the command prints, run in this process. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
