"""The same jobs in DuckDB, Polars and ClickHouse: `peers.py PEER SHAPE INPUT OUTPUT`.

For a drawn shape, SHAPE is the name of the job alone.
"""

import re
import sys
from typing import Any

FLAT = {
    "wide": {f"out{index}": f"c{index}" for index in range(0, 300, 10)},
    "orders": {f"order_{name}": name for name in ("id", "customer", "country", "quantity", "price", "note")},
}
FLAT_SQL = {shape: ", ".join(f"{old} AS {new}" for new, old in FLAT[shape].items()) for shape in FLAT}
DEEP = "next.next.next"
SORT_KEYS = {"customers sort_by": "price", "customers sort_by text": "sku"}

# What follows `FROM input`.
DUCKDB_CLAUSES = {"clean": "WHERE quantity > 2"}
CLICKHOUSE_CLAUSES = {**DUCKDB_CLAUSES, "explode": "ARRAY JOIN items AS item"}

DUCKDB = {
    "select": """id AS identifier, visits[1].place AS place, items AS all_items,
        [e.code FOR e IN events IF lower(e.kind) = 'other'] AS codes""",
    "change": "* REPLACE (struct_update(owner, email := upper(owner.email)) AS owner)",
    "clean": "* REPLACE (trim(customer) AS customer, lower(email) AS email), quantity * price AS total",
    "customers": """id AS identifier, location[1].country AS country, devices AS devices_used,
        [d.ip FOR d IN devices IF lower(d.name) = 'other'] AS other_devices""",
    "customers each": "id, [{sku: o.sku, total: o.quantity * o.price} FOR o IN orders] AS orders",
    **{
        shape: f"id, list_select(orders, list_grade_up([o.{key} FOR o IN orders])) AS orders"
        for shape, key in SORT_KEYS.items()
    },
    **FLAT_SQL,
    "deep": f"id, {DEEP}.label AS label, [i.k FOR i IN {DEEP}.next.next.items IF i.v > 0.5] AS keys",
    "maps": "id, value, counts['total'] AS total",
    "maps as text": "id, value ->> '$' AS value, counts['total'] AS total",
}
CLICKHOUSE = {
    "select": """id AS identifier, if(empty(visits), NULL, visits[1].place) AS place, items AS all_items,
        arrayMap(e -> e.code, arrayFilter(e -> lower(e.kind) = 'other', events)) AS codes""",
    "change": "* REPLACE (CAST(tuple({owner}), toTypeName(owner)) AS owner)",
    "explode": "id, untuple(owner), untuple(item)",
    "clean": "* REPLACE (trimBoth(customer) AS customer, lower(email) AS email), quantity * price AS total",
    "customers": """id AS identifier, if(empty(location), NULL, location[1].country) AS country,
        devices AS devices_used,
        arrayMap(d -> d.ip, arrayFilter(d -> lower(d.name) = 'other', devices)) AS other_devices""",
    **FLAT_SQL,
    "deep": f"""id, {DEEP}.label AS deep_label,
        arrayMap(i -> i.k, arrayFilter(i -> i.v > 0.5, {DEEP}.next.next.items)) AS keys""",
    "maps": "id, value, if(mapContains(counts, 'total'), counts['total'], NULL) AS total",
    "maps as text": """id, CAST(value AS Nullable(String)) AS text,
        if(mapContains(counts, 'total'), counts['total'], NULL) AS total""",
}


def ending(path: str) -> str:
    return path.removesuffix(".gz").rpartition(".")[2]


def duckdb(shape: str, source: str, target: str) -> None:
    import duckdb

    read = {"jsonl": "read_ndjson", "parquet": "read_parquet", "csv": "read_csv"}[ending(source)]
    written = {"jsonl": "json", "parquet": "parquet, COMPRESSION snappy", "csv": "csv"}[ending(target)]
    query = f"SELECT {DUCKDB[shape]} FROM {read}('{source}') {DUCKDB_CLAUSES.get(shape, '')}"
    duckdb.sql(f"COPY ({query}) TO '{target}' (FORMAT {written})")


def clickhouse(shape: str, source: str, target: str) -> None:
    import chdb

    formats = {"avro": "Avro", "jsonl": "JSONEachRow", "parquet": "Parquet", "csv": "CSVWithNames"}
    table, columns = f"file('{source}', {formats[ending(source)]})", CLICKHOUSE[shape]
    if shape == "change":
        # A tuple is built again from all its fields, so their names are needed.
        described = str(chdb.query(f"DESCRIBE {table} SETTINGS describe_include_subcolumns = 1", "TSV"))
        fields = ", ".join(re.findall(r"^owner\.(?!null\t)\w+(?=\t)", described, re.MULTILINE))
        columns = columns.format(owner=fields.replace("owner.email", "upper(owner.email)"))
    chdb.query(
        f"""INSERT INTO FUNCTION file('{target}', {formats[ending(target)]})
        SELECT {columns} FROM {table} {CLICKHOUSE_CLAUSES.get(shape, "")}
        SETTINGS output_format_avro_codec = 'snappy', output_format_parquet_compression_method = 'snappy',
            output_format_json_quote_64bit_integers = 0"""
    )


def polars_columns(shape: str) -> dict[str, Any]:
    import polars as pl

    element = pl.element().struct
    if shape == "select":
        others = pl.col("events").list.filter(element["kind"].str.to_lowercase() == "other")
        return {
            "identifier": pl.col("id"),
            "place": pl.col("visits").list.first().struct["place"],
            "all_items": pl.col("items"),
            "codes": others.list.eval(element["code"]),
        }
    if shape == "customers":
        others = pl.col("devices").list.filter(element["name"].str.to_lowercase() == "other")
        return {
            "identifier": pl.col("id"),
            "country": pl.col("location").list.first().struct["country"],
            "devices_used": pl.col("devices"),
            "other_devices": others.list.eval(element["ip"]),
        }
    if shape == "customers each":
        line = pl.struct(sku=element["sku"], total=element["quantity"] * element["price"])
        return {"id": pl.col("id"), "orders": pl.col("orders").list.eval(line)}
    if shape in SORT_KEYS:
        ordered = pl.element().sort_by(element[SORT_KEYS[shape]], maintain_order=True)
        return {"id": pl.col("id"), "orders": pl.col("orders").list.eval(ordered)}
    if shape == "deep":
        deep = pl.col("next").struct["next"].struct["next"].struct
        items = deep["next"].struct["next"].struct["items"]
        keys = items.list.filter(element["v"] > 0.5).list.eval(element["k"])
        return {"id": pl.col("id"), "label": deep["label"], "keys": keys}
    if shape.startswith("maps"):
        return {"id": pl.col("id"), "value": pl.col("value"), "total": pl.col("counts").struct["total"]}
    return {name: pl.col(column) for name, column in FLAT[shape].items()}


def polars_frame(shape: str, frame: Any) -> Any:
    import polars as pl

    if shape == "change":
        return frame.with_columns(pl.col("owner").struct.with_fields(pl.field("email").str.to_uppercase()))
    if shape == "explode":
        items = frame.select("id", "owner", "items").explode("items", empty_as_null=False, keep_nulls=False)
        return items.unnest("owner", "items", separator="_")
    if shape == "clean":
        return frame.filter(pl.col("quantity") > 2).with_columns(
            pl.col("customer").str.strip_chars(),
            pl.col("email").str.to_lowercase(),
            total=pl.col("quantity") * pl.col("price"),
        )
    return frame.select(**polars_columns(shape))


def polars(shape: str, source: str, target: str, scan: Any = None) -> None:
    import polars as pl

    scan = scan or {"jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet, "csv": pl.scan_csv}[ending(source)]
    frame = polars_frame(shape, scan(source))
    if ending(target) == "avro":
        import polars_avro

        polars_avro.write_avro(frame.collect_batches(), target, codec=polars_avro.Codec.Snappy)
    elif ending(target) == "parquet":
        frame.sink_parquet(target, compression="snappy")
    else:
        (frame.sink_csv if ending(target) == "csv" else frame.sink_ndjson)(target)


def polars_jetliner(shape: str, source: str, target: str) -> None:
    import jetliner

    polars(shape, source, target, jetliner.scan_avro)


def polars_avro(shape: str, source: str, target: str) -> None:
    import polars_avro

    polars(shape, source, target, lambda path: polars_avro.scan_avro(path, batch_size=32_768))


PEERS = {
    "DuckDB": duckdb,
    "Polars": polars,
    "Polars with jetliner": polars_jetliner,
    "Polars with polars-avro": polars_avro,
    "ClickHouse": clickhouse,
}


def able(shape: str, source: str) -> list[str]:
    """DuckDB's Avro reader is an extension that it would have to download."""
    if shape not in CLICKHOUSE:
        return ["DuckDB", "Polars"]
    if ending(source) == "avro":
        return ["Polars with jetliner", "Polars with polars-avro", "ClickHouse"]
    return ["DuckDB", "Polars", "ClickHouse"]


if __name__ == "__main__":
    PEERS[sys.argv[1]](*sys.argv[2:])
