"""The tables and queries. The same SQL runs on every engine."""

from collections.abc import Iterator
from itertools import product

FORMATS = ("parquet", "orc")

MONEY = "decimal(15,2)"
TABLES = {
    "lineitem": {
        "l_orderkey": "bigint",
        "l_partkey": "bigint",
        "l_suppkey": "bigint",
        "l_linenumber": "int",
        "l_quantity": MONEY,
        "l_extendedprice": MONEY,
        "l_discount": MONEY,
        "l_tax": MONEY,
        "l_returnflag": "string",
        "l_linestatus": "string",
        "l_shipdate": "date",
        "l_commitdate": "date",
        "l_receiptdate": "date",
        "l_shipinstruct": "string",
        "l_shipmode": "string",
        "l_comment": "string",
    },
    "orders": {
        "o_orderkey": "bigint",
        "o_custkey": "bigint",
        "o_orderstatus": "string",
        "o_totalprice": MONEY,
        "o_orderdate": "date",
        "o_orderpriority": "string",
        "o_clerk": "string",
        "o_shippriority": "int",
        "o_comment": "string",
    },
}

_EVERY_COLUMN = ", ".join(
    f"sum(length({name}))" if kind == "string" else f"max({name})"
    for name, kind in TABLES["lineitem"].items()
)

# A scan of every column, then queries with the shapes of TPC-H's 6 and 12.
QUERIES = {
    "scan": f"SELECT count(*), {_EVERY_COLUMN} FROM lineitem_{{format}}",
    "filter": """
        SELECT sum(l_extendedprice * l_discount) FROM lineitem_{format}
        WHERE l_shipdate BETWEEN DATE '1994-01-01' AND DATE '1994-12-31'
          AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
    "join": """
        SELECT l_shipmode, o_orderpriority, count(*)
        FROM orders_{format} JOIN lineitem_{format} ON o_orderkey = l_orderkey
        WHERE l_shipmode IN ('MAIL', 'SHIP')
          AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
          AND l_receiptdate BETWEEN DATE '1994-01-01' AND DATE '1994-12-31'
        GROUP BY 1, 2 ORDER BY 1, 2""",
}


def sql(query: str, file_format: str) -> str:
    return " ".join(QUERIES[query].format(format=file_format).split())


def declarations(hdfs_uri: str, for_spark: bool) -> Iterator[str]:
    for (table, columns), file_format in product(TABLES.items(), FORMATS):
        name, path = f"{table}_{file_format}", f"{hdfs_uri}/tpch/{file_format}/{table}"
        if for_spark:
            yield f"CREATE TEMPORARY VIEW {name} USING {file_format} OPTIONS (path '{path}')"
        else:
            types = ", ".join(map(" ".join, columns.items())).replace(
                "string", "varchar"
            )
            yield f"""CREATE TABLE IF NOT EXISTS {name} ({types})
                WITH (external_location = '{path}', format = '{file_format.upper()}')"""
