"""Times each family of functions beside DuckDB and Polars, and checks that they agree.

All three get the same Arrow batches and one thread, and give Arrow back, Polars in its own string layout.
The figure is the least CPU time of several runs, in nanoseconds per row.
"""

import argparse
import os
import sys
import time
from typing import NamedTuple

os.environ["POLARS_MAX_THREADS"] = "1"

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from measuring import print_header, print_row

import avpath

BATCH_ROWS = 32_768
TARGET = 1.25
DOCUMENT = pl.Struct({"id": pl.Int64, "name": pl.String, "tags": pl.List(pl.String)})
col = pl.col


class Case(NamedTuple):
    ours: str
    sql: str
    polars: pl.Expr | None


FAMILIES = {
    "Text": [
        Case("upper(.name)", "upper(name)", col("name").str.to_uppercase()),
        Case("upper(.city)", "upper(city)", col("city").str.to_uppercase()),
        Case("trim(.name)", "trim(name)", col("name").str.strip_chars()),
        Case("title(.name)", "", col("name").str.to_titlecase()),
        Case(
            "clean(.name)",
            r"nullif(trim(regexp_replace(name, '\s+', ' ', 'g')), '')",
            col("name").str.replace_all(r"\s+", " ").str.strip_chars().replace("", None),
        ),
        Case(
            'replace(.email, "@", " at ")',
            "replace(email, '@', ' at ')",
            col("email").str.replace_all("@", " at ", literal=True),
        ),
        Case('split(.email, ".")', "split(email, '.')", col("email").str.split(".")),
        Case("substring(.email, 2, 8)", "substring(email, 3, 8)", col("email").str.slice(2, 8)),
        Case('concat(.name, "/", .city)', "name || '/' || city", col("name") + "/" + col("city")),
        Case('pad_left(.digits, 12, "0")', "lpad(digits, 12, '0')", col("digits").str.pad_start(12, "0")),
    ],
    "Regular expressions": [
        Case(
            'regex_match(.email, "[0-9]7@")',
            "regexp_matches(email, '[0-9]7@')",
            col("email").str.contains("[0-9]7@"),
        ),
        Case(
            'regex_extract(.email, "@([a-z]+)")',
            "regexp_extract(email, '@([a-z]+)', 1)",
            col("email").str.extract("@([a-z]+)"),
        ),
        Case(
            'regex_replace(.email, "[0-9]+", "#")',
            "regexp_replace(email, '[0-9]+', '#', 'g')",
            col("email").str.replace_all("[0-9]+", "#"),
        ),
    ],
    "Casts": [
        Case("long(.digits)", "digits::bigint", col("digits").cast(pl.Int64)),
        Case("try_long(.dirty)", "try_cast(dirty as bigint)", col("dirty").cast(pl.Int64, strict=False)),
        Case("double(.amount)", "amount::double", col("amount").cast(pl.Float64)),
        Case("decimal(.amount, 12, 2)", "amount::decimal(12, 2)", col("amount").cast(pl.Decimal(12, 2))),
        Case("string(.id)", "id::varchar", col("id").cast(pl.String)),
        Case(
            'date(.us_date, "MM/dd/yyyy")',
            "strptime(us_date, '%m/%d/%Y')::date",
            col("us_date").str.to_date("%m/%d/%Y"),
        ),
        Case(
            "local_timestamp(.iso)",
            "iso::timestamp",
            col("iso").str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us"),
        ),
    ],
    "Dates and times": [
        Case("year(.born)", "year(born)", col("born").dt.year()),
        Case("date_add(.born, 30)", "born + 30", col("born") + pl.duration(days=30)),
        Case('date_add(.seen, 1, "month")', "seen + interval 1 month", col("seen").dt.offset_by("1mo")),
        Case("date_diff(.born, .due)", "due - born", (col("due") - col("born")).dt.total_days()),
        Case('date_trunc(.seen, "month")', "date_trunc('month', seen)", col("seen").dt.truncate("1mo")),
        Case(
            'hour(.instant, "Europe/Paris")',
            "",
            col("instant").dt.convert_time_zone("Europe/Paris").dt.hour(),
        ),
        Case(
            'format_date(.seen, "dd MMM yyyy HH:mm")',
            "strftime(seen, '%d %b %Y %H:%M')",
            col("seen").dt.strftime("%d %b %Y %H:%M"),
        ),
    ],
    "Rounding and maths": [
        Case("round(.ratio, 2)", "round(ratio, 2)", col("ratio").round(2)),
        Case("floor(.ratio)", "floor(ratio)", col("ratio").floor()),
        Case("abs(.id)", "abs(id)", col("id").abs()),
        Case("sqrt(.ratio)", "sqrt(ratio)", col("ratio").sqrt()),
        Case("ln(.ratio)", "ln(ratio)", col("ratio").log()),
    ],
    "Arrays": [
        Case("length(.scores)", "len(scores)", col("scores").list.len()),
        Case("sum(.scores)", "list_sum(scores)", col("scores").list.sum()),
        Case("max(.scores)", "list_max(scores)", col("scores").list.max()),
        Case("distinct(.tags)", "", col("tags").list.unique(maintain_order=True)),
        Case("sort(.scores)", "list_sort(scores)", col("scores").list.sort()),
        Case('join(.tags, ",")', "array_to_string(tags, ',')", col("tags").list.join(",")),
        Case("contains(.scores, 7)", "list_contains(scores, 7)", col("scores").list.contains(7)),
    ],
    "Conditions": [
        Case("coalesce(.name, .city)", "coalesce(name, city)", pl.coalesce("name", "city")),
        Case(
            "if(.ratio > 500, .id, 0)",
            "if(ratio > 500, id, 0)",
            pl.when(col("ratio") > 500).then("id").otherwise(0),
        ),
        Case("greatest(.id, 1000)", "greatest(id, 1000)", pl.max_horizontal("id", 1000)),
    ],
    "JSON": [
        Case("to_json(.document)", "to_json(document)::varchar", col("document").struct.json_encode()),
        Case(
            'parse_json(.json, "record<id: long, name: string, tags: array<string>>")',
            """from_json_strict(json, '{"id": "bigint", "name": "varchar", "tags": ["varchar"]}')""",
            col("json").str.json_decode(DOCUMENT),
        ),
    ],
    "Hashing and masking": [
        Case("sha256(.email)", "sha256(email)", None),
        Case(
            "mask(.email, 4)",
            "repeat('*', length(email) - 4) || right(email, 4)",
            col("email").str.tail(4).str.pad_start(col("email").str.len_chars(), "*"),
        ),
    ],
}


def make_table(rows: int) -> pa.Table:
    random = np.random.default_rng(1)

    def pick(words: list[str], count: int = rows) -> pa.Array:
        return pa.array(words).take(random.integers(len(words), size=count))

    def joined(*parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    def lists(make) -> pa.Array:
        offsets = np.cumsum([0, *random.integers(1, 9, rows)])
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), make(offsets[-1]))

    ids = pa.array(random.integers(-(10**8), 10**9, rows))
    digits = ids.cast(pa.string())
    seconds = pa.array(random.integers(15 * 10**8, 18 * 10**8, rows), pa.timestamp("s"))
    born, due = (pa.array(random.integers(-9000, 20000, rows, np.int32), pa.date32()) for _ in range(2))
    names = joined(
        pick(["ada", " Grace", "ALAN ", "edsger", None]), pick([" lovelace", "  Hopper ", " TURING"])
    )
    tags = lists(lambda count: pick([f"tag{number}" for number in range(20)], count))
    document = pa.StructArray.from_arrays([ids, names, tags], ["id", "name", "tags"])
    columns = {
        "id": ids,
        "digits": digits,
        "dirty": pc.if_else(random.random(rows) < 0.05, "n/a", digits),
        "amount": joined(digits, pick([".00", ".5", ".99"])),
        "ratio": random.random(rows) * 1000,
        "name": names,
        "city": pick(["Zürich", "São Paulo", "London", "Kraków", "New York"]),
        "email": joined("user", digits, pick(["@example.com", "@mail.example.org"])),
        "born": born,
        "due": due,
        "seen": seconds.cast(pa.timestamp("us")),
        "instant": seconds.cast(pa.timestamp("us", "UTC")),
        "iso": seconds.cast(pa.string()),
        "us_date": pc.strftime(born, "%m/%d/%Y"),
        "scores": lists(lambda count: pa.array(random.integers(1000, size=count))),
        "tags": tags,
        "document": document,
        "json": pl.from_arrow(document).struct.json_encode().to_arrow().cast(pa.string()),
    }
    return pa.Table.from_batches(pa.table(columns).to_batches(BATCH_ROWS))


def contenders(case: Case, table: pa.Table) -> dict:
    """Each engine's way to compute the case, given only the columns that it reads."""
    table = table.select(
        sorted({route[0] for route in avpath.compile_expression(case.ours, table.schema).needs})
    )
    expression, batches = avpath.compile_expression(case.ours, table.schema), table.to_batches()
    database = duckdb.connect(config={"threads": 1})
    database.register("records", table)
    ways = {"refold": lambda: pa.chunked_array([expression.evaluate(batch) for batch in batches])}
    if case.sql:
        ways["DuckDB"] = lambda: database.sql(f"select {case.sql} from records").to_arrow_table(BATCH_ROWS)[0]
    if case.polars is not None:
        native = pl.CompatLevel.newest()
        ways["Polars"] = lambda: (
            pl.from_arrow(table, rechunk=False).select(case.polars).to_arrow(compat_level=native)[0]
        )
    return ways


def agree(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(ours.type):
        return np.allclose(ours.to_numpy(), theirs.to_numpy(), rtol=1e-14, atol=0)
    return ours.equals(theirs.cast(ours.type))


def nanoseconds_per_row(way, repeats: int) -> float:
    timings = []
    for _ in range(repeats):
        started = time.process_time_ns()
        rows = len(way())
        timings.append((time.process_time_ns() - started) / rows)
    return min(timings)


def report(name: str, ours: float, peers: list[float | None], best: float) -> None:
    cells = ["" if peer is None else f"{peer:.1f}" for peer in peers]
    print_row(
        name, f"{ours:.1f}", *cells, f"{ours / best:.2f}" + (" (missed)" if ours / best > TARGET else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="the starts of their names; all by default")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    pa.set_cpu_count(1)
    table = make_table(options.rows)
    print_header("Expression", "refold", "DuckDB", "Polars", "Ratio to the faster")
    for family, cases in FAMILIES.items():
        if not family.startswith(tuple(options.families) or ""):
            continue
        our_total = best_total = 0.0
        for case in cases:
            ways = contenders(case, table)
            results = {engine: way() for engine, way in ways.items()}
            if differing := [engine for engine in ways if not agree(results["refold"], results[engine])]:
                sys.exit(f"{case.ours} differs from {differing[0]}")
            timings = {engine: nanoseconds_per_row(way, options.repeats) for engine, way in ways.items()}
            ours = timings.pop("refold")
            our_total, best_total = our_total + ours, best_total + min(timings.values())
            report(
                f"`{case.ours}`", ours, [timings.get("DuckDB"), timings.get("Polars")], min(timings.values())
            )
        report(f"**{family}**, against the faster for each", our_total, [None, None], best_total)


if __name__ == "__main__":
    main()
