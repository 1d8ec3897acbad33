from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import pyarrow as pa
from pydantic import Field, field_validator

from avpath import types
from avpath.arrow.keys import can_be_equal, stored_alike
from avpath.arrow.needs import Needs
from avpath.arrow.wording import dotted
from avpath.unification.unify import unify
from refold.errors import mistake
from refold.plugins.binding import Binding, ExpressionText, FlowName
from refold.plugins.component import one_or_list
from refold.plugins.processor import Processor, WholeStep
from refold.relational.held import matched
from refold.relational.joining import FilteringJoin, PairingJoin, SharedKeys
from refold.relational.preparing import KEY, RECORD, Computed, as_needed, key_column, prepare, whole_record
from refold.relational.settings import check_new_names


class Join(Processor):
    """Pairs each record with the records of another flow that have the same keys.

    Keys are compared exactly: letter case counts, `2` equals `2.0`, and a null key matches nothing.
    Text that holds numbers or dates matches by value. A key that has one name on both sides appears once.
    Records keep their order, and one record's matches keep theirs. The other flow's records that a `right`
    or `full` join keeps without a match come last.
    """

    example = "join:\n  with: statuses\n  how: left\n  match:\n    .status: .value\n  prefix: status_"

    with_: FlowName = Field(alias="with", description="The other flow, which is the right side.")
    how: Literal["inner", "left", "right", "full", "semi", "anti"] = Field(
        default="inner",
        description="`left`, `right` and `full` also keep the records of that side that have no match. "
        "`semi` keeps the records that have a match and `anti` those that have none; neither adds fields.",
    )
    match: dict[ExpressionText, ExpressionText] = Field(
        min_length=1,
        description="Each key of this flow, with the key of the other flow that it must equal; "
        "or the keys that both flows have.",
    )
    prefix: str = Field(default="", description="Put before the name of every field of the other flow.")

    @field_validator("match", mode="before")
    @classmethod
    def _same_on_both_sides(cls, value: object) -> object:
        if value is None or isinstance(value, Mapping):
            return value
        if any("=" in str(key) for key in one_or_list(value)):
            raise ValueError("write each pair of keys as a line, such as `.customer_id: .id`")
        return {str(key): key for key in one_or_list(value)}

    def other_flows(self) -> Sequence[str]:
        return [self.with_]

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        other = binding.flows[self.with_]
        pairs = binding.each(self.match, lambda text: self._pair(text, schema, other, binding))
        by_value = [not stored_alike(left.field, right.field) for left, right in pairs]
        left_key, right_key = (key_column(side, True, by_value) for side in zip(*pairs, strict=True))
        left = prepare({KEY: left_key, RECORD: whole_record(schema)}, as_needed)
        if self.how in ("semi", "anti"):
            run = FilteringJoin(schema, keeps_matched=self.how == "semi").run
            return WholeStep(schema, [left, prepare({KEY: right_key})], run, "hash", [KEY])
        right = prepare({KEY: right_key, RECORD: whole_record(other)}, self._without_prefix)
        shared = self._shared_keys(schema, other)
        pairing = self._pairing(schema, other, shared)
        join = SharedKeys(pairing, shared) if shared else pairing
        return WholeStep(join.schema, [left, right], join.run, "hash", [KEY])

    def _pair(
        self, text: str, schema: pa.Schema, other: pa.Schema, binding: Binding
    ) -> tuple[Computed, Computed]:
        sides = [(text, schema), (self.match[text], other)]
        own, others = binding.each(sides, lambda side: binding.expression(*side, "match", text))
        left, right = matched(own, others, ("match", text))
        if not can_be_equal(left.field, right.field):
            left_type, right_type = types.describe(left.field), types.describe(right.field)
            message = f"{text} ({left_type}) can never equal {self.match[text]} ({right_type})"
            hint = 'convert one side: long(...) makes 7 of "007", and pad_left(string(...), 3, "0") back'
            raise mistake(message, "match", text, hint=hint)
        return left, right

    def _shared_keys(self, schema: pa.Schema, other: pa.Schema) -> dict[str, pa.Field]:
        """The fields that are the key on both sides, each with the type that it has in the result."""
        shared = {}
        for name in () if self.prefix else set(schema.names) & set(other.names):
            if self.match.get(dotted(name)) == dotted(name):
                sides = [schema.field(name), other.field(name)]
                if field := unify(sides) if self.how in ("right", "full") else sides[0]:
                    shared[name] = field
        return shared

    def _pairing(self, schema: pa.Schema, other: pa.Schema, shared: Collection[str]) -> PairingJoin:
        keeps_left, keeps_right = self.how in ("left", "full"), self.how in ("right", "full")
        own = [field.with_nullable(field.nullable or keeps_right) for field in schema]
        added = [
            field.with_name(self.prefix + field.name).with_nullable(field.nullable or keeps_left)
            for field in other
        ]
        hint = f"give the fields of {self.with_} {'another' if self.prefix else 'a'} `prefix`"
        check_new_names((field.name for field in added), set(schema.names) - set(shared), "with", hint=hint)
        return PairingJoin(pa.schema([*own, *added], schema.metadata), keeps_left, keeps_right)

    def _without_prefix(self, needs: Needs) -> Needs:
        if () in needs:
            return needs
        ours = (route for route in needs if route[0].startswith(self.prefix))
        return frozenset((route[0].removeprefix(self.prefix), *route[1:]) for route in ours)
