"""The rule of `mode: merge`: its key, order and delete, bound to a schema."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import avpath
from avpath import types
from avpath.arrow import holdings
from avpath.arrow.columns import record_batch, refuse
from avpath.arrow.needs import prune
from avpath.arrow.wording import dotted
from avpath.errors import BadValuesError
from refold.errors import mistake
from refold.plugins.binding import Binding
from refold.plugins.sink import DELETED, MergeKeys
from refold.relational.batches import flags
from refold.relational.held import as_key, order_column
from refold.relational.preparing import KEY, RECORD, Computed, key_column, needs_of
from refold.relational.settings import expressions, together

ORDER = "order"
Batches = Callable[[], Iterable[pa.RecordBatch]]

_PLAIN_ORDERS = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp)
_PLAIN_KEYS = (*_PLAIN_ORDERS, pa.types.is_string, pa.types.is_boolean, types.is_bytes)


class Ranking:
    """Gives each record a `KEY` and an `ORDER`, which are equal, or in order, exactly when the values are."""

    def __init__(self, parts: Sequence[Computed], order: Computed | None) -> None:
        self.parts, self._order = parts, order
        self._key = key_column(parts, null_if_any=True)
        self.schema = pa.schema(
            [(KEY, self._key.field.type), (ORDER, order.field.type if order else pa.int64())]
        )

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        order = self._order.evaluate(batch) if self._order else pa.nulls(len(batch), pa.int64())
        return record_batch(self.schema, [self._key.evaluate(batch), order], len(batch))


class MergeRule:
    """`schema` may have the marks that `answer` is asked about: see `avpath.arrow.holdings`."""

    def __init__(
        self, keys: MergeKeys, schema: pa.Schema, parameters: Mapping[str, Any], answer: holdings.Answer
    ) -> None:
        self.keys, self.schema, self._binding = keys, schema, Binding(parameters)
        self._answers: dict[frozenset[str], holdings.Holding] = {}
        with holdings.answered_by(lambda origins: self._answers.setdefault(origins, answer(origins))):
            ranked, self._delete = together(lambda: self._compiled(schema), self._condition)
            parts, order = ranked
            self._ranking = Ranking(list(map(_key_part, parts)), order and order_column(order, "order"))
            are_plain = [_is_plain(part, _PLAIN_KEYS) and _is_as_spelled(part) for part in parts]
        self.needs = needs_of([*parts, *filter(None, [order])])
        self.key_fields = set(prune(schema, needs_of(parts)).names)
        self.key_columns = [_column(part) for part in parts] if all(are_plain) else []
        self.order_column = _column(order) if order and _is_plain(order, _PLAIN_ORDERS) else None

    def prepare(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """`KEY`, `ORDER`, `DELETED` and `RECORD`. Raises `BadValuesError`."""
        ranked = self._ranking.of(batch)
        if ranked[KEY].null_count:
            nulls = np.array([flags(part.evaluate(batch).is_null()) for part in self._ranking.parts])
            rows = np.flatnonzero(nulls.any(axis=0)).tolist()
            texts = [self.keys.key[index] for index in nulls.argmax(axis=0)[rows]]
            raise BadValuesError(rows, [f"the key {text} is null" for text in texts])
        deleted = self._delete.test(batch) if self._delete else pa.repeat(False, len(batch))
        # It would lose to any stored record, so that the key would stay without a word.
        if self.keys.order:
            lacks_order = flags(deleted) & flags(ranked[ORDER].is_null())
            refuse(lacks_order, f"a delete needs an order, and {self.keys.order} is null")
        return ranked.append_column(DELETED, deleted).append_column(RECORD, batch.to_struct_array())

    def ranking_among(self, schema: pa.Schema, batches: Batches) -> Ranking:
        """For stored and new records together. Text is judged anew: `9` may be stored, and `10` be new."""
        with holdings.answered_by(self._known):
            marked = _marked_like(types.root_field(schema), types.root_field(self.schema))
            parts, order = self._compiled(types.root_schema(marked))

        def judged(read: Callable[[avpath.Expression], Computed], source: avpath.Expression) -> Computed:
            with holdings.answered_by(partial(self._among, source, batches)):
                return read(source)

        with holdings.answered_by(self._known):
            keys = [as_key(part) if _is_as_spelled(part) else judged(as_key, part) for part in parts]
        return Ranking(keys, order and judged(order_column, order))

    def _compiled(self, schema: pa.Schema) -> tuple[list[avpath.Expression], avpath.Expression | None]:
        binding, order = self._binding, self.keys.order
        return together(
            lambda: expressions(self.keys.key, schema, binding, "key"),
            lambda: binding.expression(order, schema, "order") if order else None,
        )

    def _condition(self) -> avpath.Condition | None:
        if self.keys.delete is None:
            return None
        with self._binding.at("delete"):
            return avpath.compile_condition(
                self.keys.delete, self.schema, self._binding.parameters, of_step=True
            )

    def _known(self, origins: frozenset[str]) -> holdings.Holding:
        return self._answers.get(origins, holdings.TEXT)

    def _among(
        self, source: avpath.Expression, batches: Batches, origins: frozenset[str]
    ) -> holdings.Holding:
        from avpath.functions.tallies import Tally

        known, tally = self._known(origins), Tally()
        if known.kind == "text" or not pa.types.is_string(source.field.type):
            return known
        if known.kind == "number":
            tally.decimal_marks.add(known.decimal_mark)
        for batch in batches():
            tally.add(source.evaluate(batch), lambda _: "stored or new")
        return tally.holding()


def _marked_like(field: pa.Field, model: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type) and pa.types.is_struct(model.type):
        models = {child.name: child for child in model.type}
        field = field.with_type(
            pa.struct([_marked_like(own, models.get(own.name, own)) for own in field.type])
        )
    elif pa.types.is_nested(field.type) and field.type.id == model.type.id:
        field = types.with_member(field, _marked_like(types.member(field), types.member(model)))
    return holdings.merged(field, [model])


def _key_part(part: avpath.Expression) -> Computed:
    if not part.needs:
        hint = "name a field, as in `key: .id`"
        raise mistake(f"the key {part.text} is the same for every record", "key", hint=hint)
    return as_key(part)


def _column(expression: avpath.Expression) -> str:
    """The top-level field that it is, or else nothing."""
    name = "".join(min(expression.needs, default=()))
    return name if expression.text.strip() == dotted(name) else ""


def _is_plain(expression: avpath.Expression, kinds: Iterable[Callable[[pa.DataType], bool]]) -> bool:
    return bool(_column(expression)) and any(test(expression.field.type) for test in kinds)


def _is_as_spelled(part: avpath.Expression) -> bool:
    holding = holdings.holding_of(part.field)
    return holding.kind == "text" or holding.is_digits
