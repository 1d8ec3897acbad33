import pyarrow as pa
from pydantic import Field

from avpath import types
from avpath.functions import readings
from refold.base.durations import Duration, Period, microseconds, seconds
from refold.errors import mistake
from refold.plugins.binding import Binding, ExpressionText
from refold.plugins.processor import Processor, WholeStep
from refold.relational.aggregation import bind_measures
from refold.relational.held import read_as
from refold.relational.preparing import Computed
from refold.relational.settings import GroupKeys, NamedExpressions, check_new_names, expressions, together
from refold.streams.windows import END, START, Fixed, Sessions, Timing, window_step

_MOST_OVERLAPS = 1000


class TimeWindow(Processor):
    """Gives one record for each group and window of event time, in the order in which the windows end.

    `size` alone gives tumbling windows, `size` with `every` sliding ones, and `gap` sessions. A result has
    the `by` fields, `window_start`, `window_end` (which is not part of the window) and the `fields`, with the
    functions of `aggregate`. On a stream, a window closes once a record is `lateness` past its end, and a
    record that comes too late for it is a bad one. In a batch, no record is late.
    """

    example = (
        "time_window:\n  time: .measured\n  size: 1m\n  lateness: 10s\n  by:\n    sensor: .sensor_id\n"
        "  fields:\n    highest: max(.temperature)"
    )

    time: ExpressionText = Field(description="When the event happened: a timestamp or a date.")
    size: Period | None = Field(default=None, description="The length of a window, such as `5m`.")
    every: Period | None = Field(default=None, description="How often a window starts; by default `size`.")
    gap: Period | None = Field(
        default=None, description="The pause in a group's records that ends a session."
    )
    lateness: Duration = Field(default="0s", description="How long a stream waits for records out of order.")
    idle: Period | None = Field(
        default=None, description="Close all windows if no record comes for this long."
    )
    ahead: Duration = Field(default="1d", description="On a stream, a record further in the future is bad.")
    by: GroupKeys = Field(default={}, description="Output name: expression, as in `aggregate`.")
    fields: NamedExpressions = Field(default={}, description="Output name: one call of a function.")

    def bind(self, schema: pa.Schema, binding: Binding) -> WholeStep:
        check_new_names(self.by, [START, END], "by", hint="choose another name")
        check_new_names(self.fields, [*self.by, START, END], "fields", hint="choose another name")
        time, keys, measures = together(
            lambda: self._time(schema, binding),
            lambda: expressions(self.by, schema, binding, "by"),
            lambda: bind_measures(self.fields, schema, binding),
        )
        idle = seconds(self.idle) if self.idle else None
        timing = Timing(microseconds(self.lateness), microseconds(self.ahead), idle)
        by = dict(zip(self.by, keys, strict=True))
        return window_step(
            schema, time, self._shape(), timing, by, dict(zip(self.fields, measures, strict=True))
        )

    def _time(self, schema: pa.Schema, binding: Binding) -> Computed:
        given = binding.expression(self.time, schema, "time")
        time = read_as(readings.for_values, given, "the time must be of one kind", "time")
        if not pa.types.is_timestamp(time.field.type) and not pa.types.is_date32(time.field.type):
            message = f"the time must be a timestamp or a date, not {types.describe(time.field)}"
            raise mistake(message, "time", hint="convert it with timestamp(...)")
        return time

    def _shape(self) -> Fixed | Sessions:
        if self.gap and not self.size and not self.every:
            return Sessions(microseconds(self.gap))
        if self.gap or not self.size:
            raise mistake("give `size`, `size` and `every`, or `gap`")
        size, every = microseconds(self.size), microseconds(self.every or self.size)
        if every > size:
            raise mistake("`every` is longer than `size`, so some records would be in no window", "every")
        if size > every * _MOST_OVERLAPS:
            raise mistake(f"a record can be in {_MOST_OVERLAPS:,} windows at most", "every")
        return Fixed(size, every)
