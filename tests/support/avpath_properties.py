"""What must hold for every path, shared by the property tests and the fuzzer."""

import contextlib
import random

import pyarrow as pa
import pytest

import avpath
from avpath import types
from avpath.arrow import needs
from avpath.edits.assigning import compile_update
from avpath.edits.dropping import compile_drop, dropped
from avpath.values import to_python, to_records
from support import naive_avpath
from support.random_paths import random_batch, random_condition, random_each, random_path, random_step

PIECES = [
    *".^*()[]{}|~:,$@?!-+/%<>=\"'\\ \n\0é\ud800",
    *["..", ".a", "$a", "$list", "==", "&&", "||", "null", "1e308", "9" * 30, "0.1", "-1", '"x"', "a", "[*]"],
    *[
        "if(",
        "coalesce(",
        "upper(",
        "map(.a,",
        "sort_by(",
        "position(",
        "->",
        "long(",
        "$.",
        "$[",
        "[?(",
        "@.a",
        ")]",
        "'a'",
        '~"',
        "9223372036854775807",
    ],
]


def check_selection(seed, random_text=random_path):
    """The evaluator agrees with the naive one, wherever batches are cut and whatever is pruned."""
    rng = random.Random(seed)
    batch = random_batch(rng)
    text = random_text(rng, batch.schema)
    path = avpath.compile(text, batch.schema)
    batch = _without_bad_records(batch, path)
    expected = [naive_avpath.evaluate(text, record, batch.schema) for record in batch.to_pylist()]
    cut = rng.randint(0, len(batch))
    column = path.select(pa.Table.from_batches([batch[:cut], batch[cut:]]))
    column.validate(full=True)
    assert column.type == path.field.type, text
    assert to_python(column, path.field) == expected, text
    assert _nulls_are_declared(naive_avpath.Item(path.field, None), column), text

    schema = needs.prune(batch.schema, path.needs)
    pruned = avpath.compile(text, schema)
    assert pruned.field.equals(path.field, check_metadata=True), text
    records = [_only(record, types.root_field(schema)) for record in to_records(batch)]
    assert pruned.select(records) == expected, text


def check_each(seed):
    check_selection(seed, random_each)


def _without_bad_records(batch, path):
    """Both evaluators must find the same ones."""
    is_good = []
    for row, record in enumerate(batch.to_pylist()):
        try:
            naive_avpath.evaluate(path.text, record, batch.schema)
            is_good.append(True)
        except naive_avpath.UnanswerableError:
            is_good.append(False)
            with pytest.raises(avpath.BadValuesError):
                path.select(batch[row : row + 1])
    return batch if all(is_good) else batch.filter(is_good)


def _only(value, field):
    """`value` without the fields that its pruned type lacks."""
    if value is None or types.is_union(field) or not pa.types.is_nested(field.type):
        return value
    if types.is_record(field):
        return {child.name: _only(value[child.name], child) for child in field.type}
    if types.is_map(field):
        return {key: _only(member, types.member(field)) for key, member in value.items()}
    return [_only(member, types.member(field)) for member in value]


def _nulls_are_declared(top, column):
    pending = [top._replace(value=value) for value in column.to_pylist()]
    while pending:
        item = pending.pop()
        if item.value is None:
            if not item.field.nullable:
                return False
        elif types.is_union(item.field):
            pending += naive_avpath.own_branch(item)
        elif types.is_record(item.field):
            pending += [member for _, member in naive_avpath.entries(item)]
        elif pa.types.is_nested(item.field.type):
            pending += naive_avpath.members(item)
    return True


def check_changes(seed):
    """Dropping and updating change what the naive evaluator finds, and nothing else."""
    rng = random.Random(seed)
    batch = random_batch(rng)
    text = random_path(rng, batch.schema)
    batch = _without_bad_records(batch, avpath.compile(text, batch.schema))
    places = [
        {_place(item) for item in naive_avpath.find(text, record, batch.schema)[0]}
        for record in batch.to_pylist()
    ]
    edits = {
        "drop": lambda: compile_drop([dropped(text, batch.schema)]),
        "null": lambda: compile_update(text, "null", batch.schema),
        "keep": lambda: compile_update(text, ".", batch.schema),
    }
    for effect, compile_edit in edits.items():
        try:
            edit = compile_edit()
        except avpath.PathTypeError:
            continue
        result = edit.apply(batch)
        result.validate(full=True)
        assert result.schema.equals(edit.schema, check_metadata=True), (effect, text)
        expected = [
            _changed(record, (), own, effect) for record, own in zip(to_records(batch), places, strict=True)
        ]
        assert to_records(result) == expected, (effect, text)
        assert _nulls_are_declared(naive_avpath.Item(edit.result, None), result.to_struct_array()), (
            effect,
            text,
        )


def _place(item):
    return (*item.at, naive_avpath.LONE) if item.is_lone and item.at is not None else item.at


def _changed(value, at, places, effect):
    if at in places and effect == "null":
        return None
    if (*at, naive_avpath.LONE) in places and effect != "keep":
        return [] if effect == "drop" else None
    if not isinstance(value, dict | list):
        return value
    kept = {
        key: _changed(member, (*at, key), places, effect)
        for key, member in (value.items() if isinstance(value, dict) else enumerate(value))
        if effect != "drop" or (*at, key) not in places
    }
    return kept if isinstance(value, dict) else list(kept.values())


def check_any_text(seed):
    """Damaged text is either refused with a caret inside it, or evaluated to its declared type."""
    rng = random.Random(seed)
    batch = random_batch(rng)
    for _ in range(20):
        text = _damaged(rng)
        try:
            expression = avpath.compile_expression(text, batch.schema, {"a": 1, "list": [1, "x", None, 0.5]})
        except avpath.PathError as error:
            assert 0 <= error.position <= len(text), text
            continue
        except Exception as error:
            raise AssertionError(text) from error
        with contextlib.suppress(avpath.BadValuesError):
            column = expression.evaluate(batch)
            column.validate(full=True)
            assert (column.type, len(column)) == (expression.field.type, len(batch)), text
            assert expression.test(batch).null_count == 0, text


def _damaged(rng):
    def operand():
        return rng.choice([f".{rng.choice('abc')}", random_condition(rng, 1), "$list", "null", "0.5", '"x"'])

    text = rng.choice(
        [
            random_condition(rng, 2),
            f"^{random_step(rng, 2)}{random_step(rng, 2)}",
            f"{rng.choice(['if', 'coalesce'])}({operand()}, {operand()}, {operand()})",
            f"{rng.choice(['string', 'upper', 'try_long', 'count', '-'])}({operand()})",
            f"{operand()} {rng.choice(['+', '*', '%', '==', '!=', '<', '*='])} {operand()}",
            rng.choice(["$.a[?(@.b == 'x' || !@.a && @ < 1.5)]..c", "$..a[0,1]['a','b'][-1:]", "$.*[*].a"]),
        ]
    )
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice([*PIECES, "", ""]) + text[at + rng.randint(0, 2) :]
    return text


CHECKS = [check_selection, check_each, check_changes, check_any_text]
