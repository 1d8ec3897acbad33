import json
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

import refold
from refold.cli.standard_streams import literal, source_of
from refold.errors import RunError, mistake
from refold.terminal.options import (
    AsJson,
    InputFormatName,
    InputOptions,
    InputPath,
    ProfileName,
    Settings,
    pairs,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from refold.planning.plan import Plan

_SIDE = "An .avsc file, a data file, a table (`DATABASE#TABLE`), or a pipeline's output (`P.yaml#NAME`)."


class _ShowByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["show", *args])


schema = typer.Typer(
    cls=_ShowByDefault, help="Show a file's schema (`schema FILE [--avsc] [-o PATH]`), or compare two."
)


class Keep(StrEnum):
    READERS = "readers"
    OLD_DATA = "old-data"
    BOTH = "both"


@schema.command()
def show(
    file: InputPath,
    avsc: Annotated[bool, typer.Option("--avsc", help="Print it as an Avro schema.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it as an .avsc file, for a source's `schema`.")
    ] = None,
    format_name: InputFormatName = None,
    input_options: InputOptions = None,
    profile: ProfileName = None,
) -> None:
    """Show the schema that a full scan of a file finds. The word `show` may be left out."""
    from refold.files.source import files_among
    from refold.schemas.tree import schema_tree

    plan = _scanned(source_of([file], format_name, input_options), profile)
    (found,) = plan.schemas.values()
    if output and str(output.resolve()) in (read.canonical for read in files_among(plan.inputs)):
        raise mistake(f"the schema would replace its input, {output}")
    if not (avsc or output):
        print(schema_tree(found))
        return
    from refold.formats.avro.schema import to_avro

    text = json.dumps(to_avro(found), indent=2, ensure_ascii=False)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text + "\n", encoding="utf-8")
    else:
        print(text)


@schema.command(epilog="Exit status: 0 nothing breaks, 1 something does, 2 they cannot be compared.")
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_SIDE, show_default=False)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.", show_default=False)],
    keep: Annotated[
        Keep, typer.Option(help="What must not break: readers of OLD, or old data read with NEW.")
    ] = Keep.READERS,
    as_json: AsJson = False,
    format_name: InputFormatName = None,
    input_options: InputOptions = None,
    settings: Settings = None,
    profile: ProfileName = None,
) -> None:
    """Say what changed between two schemas, and whether it breaks readers."""
    from msgspec.structs import asdict

    from refold.schemas.changes import changes

    options = pairs(input_options, "--in") | ({"format": format_name} if format_name else {})

    def schema_of(path: str) -> "pa.Schema":
        file, _, name = path.partition("#")
        if file.endswith((".yaml", ".yml")):
            return _output_schema(file, name, profile, pairs(settings, "--set"))
        declared = nullcontext({"inline": [], "schema": literal(path)})
        source = declared if path.endswith(".avsc") else _side(path, new if path == old else old, options)
        (found,) = _scanned(source, profile).schemas.values()
        return found

    try:
        found = changes(schema_of(old), schema_of(new))
    except RunError as error:  # its exit status would pass for a verdict
        raise mistake(str(error)) from error
    readers, old_data = sum(c.breaks_readers for c in found), sum(c.breaks_old_data for c in found)
    if as_json:
        verdict = {"breaks_readers": bool(readers), "breaks_old_data": bool(old_data)}
        print(json.dumps({**verdict, "changes": list(map(asdict, found))}, indent=2, ensure_ascii=False))
    else:
        for each in found:
            whom = ["readers"] * each.breaks_readers + ["old data"] * each.breaks_old_data
            print(f"{each.path}: {each.change}" + (f" (breaks {' and '.join(whom)})" if whom else ""))
        print(
            f"The old schema {'cannot' if readers else 'can'} read new records. "
            f"The new schema {'cannot' if old_data else 'can'} read old records."
            if found
            else "No changes."
        )
    if (readers and keep != Keep.OLD_DATA) or (old_data and keep != Keep.READERS):
        raise typer.Exit(1)


def _side(path: str, other: str, options: dict[str, str]) -> AbstractContextManager[dict[str, Any]]:
    """Where a table meets a file, each is given only the options that can be meant for it."""
    from refold.formats.endings import format_of
    from refold.planning.endpoints import plugin_name
    from refold.plugins import registry
    from refold.plugins.validation import key_names

    def plugin_of(side: str) -> str | None:
        place = side.partition("#")[0]
        return plugin_name("sources", None, place) or (
            None if format_of(side) else plugin_name("sources", options.get("format"), place)
        )

    own, others = plugin_of(path), plugin_of(other)
    if own and "#" in path:
        path, _, table = path.partition("#")
        options = options | {"table": table}
    if bool(own) != bool(others):
        of_table = {*key_names(registry.load("sources", own or others))}
        of_table |= {"format"} if options.get("format") in registry.installed("sources") else set()
        options = {key: value for key, value in options.items() if (key in of_table) == bool(own)}
    return source_of([path], None, [f"{key}={value}" for key, value in options.items()])


def _scanned(source: AbstractContextManager[dict[str, Any]], profile: str | None) -> "Plan":
    from refold.execution.job import verified
    from refold.planning.plan import make_plan
    from refold.selection import without_keys

    pipeline = refold.Pipeline("schema")
    with without_keys(), source as settings:
        pipeline.flow().read(**settings)
        return verified(make_plan(pipeline.graph(profile)).scanned())


def _output_schema(file: str, name: str, profile: str | None, parameters: dict[str, str]) -> "pa.Schema":
    """`name` is a flow's, or the end of a destination's path."""
    from refold.execution.job import without_mistakes
    from refold.planning.plan import make_plan

    pipeline = refold.load(file)
    with pipeline.placing_mistakes():
        plan = without_mistakes(make_plan(pipeline.graph(profile, parameters)).scanned())
    nodes = plan.graph.targets
    named = [node.id for node in nodes if name == node.flow] or [
        n.id for n in nodes if n.label.endswith(name)
    ]
    found = [plan.schemas[node_id] for node_id in named]
    if not found or not all(other.equals(found[0], check_metadata=True) for other in found):
        labels = ", ".join(node.label for node in nodes) or "none"
        problem = "outputs of different schemas" if found else f"no output {name}".rstrip()
        raise mistake(f"{file} has {problem}", hint=f"name one as {file}#NAME; it has: {labels}")
    return found[0]
