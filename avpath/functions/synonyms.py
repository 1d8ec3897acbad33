"""What users of SQL, Spark and pandas call our functions."""

from collections.abc import Collection

from avpath.errors import Suggestion, did_you_mean

# These work as they are.
ALIASES = {"avg": "average", "mean": "average"}

# These often differ in their arguments, so they get a hint.
_FOREIGN = {
    "all": "every forall",
    "any": "some exists",
    "coalesce": "ifnull nvl fillna fill_null",
    "concat_arrays": "append array_concat list_concat",
    "contains": "has has_key includes",
    "count_distinct": "distinct_count countdistinct nunique n_unique",
    "date": "to_date parse_date",
    "distinct": "unique uniq",
    "distinct_by": "unique_by uniq_by",
    "double": "float to_double",
    "entries": "to_entries items key_values",
    "format_date": "date_format strftime to_char",
    "get": "getpath element_at lookup",
    "if": "iif case when",
    "keys": "keys_unsorted map_keys",
    "length": "len size char_length array_length",
    "list": "collect collect_list array_agg",
    "long": "bigint to_long",
    "map": "each for_each foreach map_each transform list_transform",
    "max_by": "arg_max argmax",
    "merge": "assign map_concat",
    "min_by": "arg_min argmin",
    "pad_left": "pad lpad zfill",
    "pad_right": "rpad",
    "parse_json": "from_json json_parse",
    "position": "index enumerate",
    "running_average": "avg average",
    "running_count": "count",
    "running_sum": "sum cumsum cum_sum",
    "sha256": "hash md5 sha1 sha2",
    "sort_by": "order_by",
    "string": "str to_string tostring",
    "timestamp": "to_timestamp strptime datetime",
    "title": "initcap capitalize",
    "trim": "strip",
    "trim_left": "ltrim lstrip",
    "trim_right": "rtrim rstrip",
    "zip": "transpose arrays_zip",
}
_OUR_NAMES = {foreign: ours for ours, names in _FOREIGN.items() for foreign in names.split()}
ADVICE = {
    "not": "write ! for 'not'",
    **dict.fromkeys(("filter", "select", "where"), "a filter goes in braces: .books{.price < 10}"),
    **dict.fromkeys(("desc", "descending"), 'write it after the key: sort_by(.books, .price, "descending")'),
    "with_entries": "write from_entries(map(entries(.x), ...)); the step `rename` changes keys",
    "walk": "the steps `update_all` and `rename` work at any depth",
    "cast": "each type has its own cast, such as long(.x) or string(.x)",
    **dict.fromkeys(("isnull", "is_null"), "write .x == null"),
    **dict.fromkeys(
        ("now", "today", "current_date", "current_timestamp"),
        "pass the time as a parameter, so that a rerun gives the same result",
    ),
}


def suggestion(name: str, known: Collection[str]) -> str | None:
    """A hint that offers the known function which `name` most likely stands for."""
    ours = _OUR_NAMES.get(name.lower(), name)
    close = did_you_mean(ours if ours in known else name, known)
    return Suggestion.of(close.meant, "{}(...)") if isinstance(close, Suggestion) else None
