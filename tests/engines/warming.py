"""Warming by query, on a node that keeps nothing of its own accord."""

from collections.abc import Iterator
from contextlib import contextmanager

import recipes
from pair import Pair
from query_engines import Spark
from services import Server
from tables import expect
from testbed import Testbed

# A tenth of the budget may be spent at once, and only warming may go into debt.
FLAGS = ("--write-budget=200MB", "--page-size=128KiB")
BALLAST_BYTES = 30_000_000
ON_DISK = "ringcache_disk_used_bytes"
WIDE_ROWS = 40_000


@contextmanager
def keeping(spark: Spark) -> Iterator[None]:
    statement = recipes.block("Warming by query", "sql")
    spark.query(statement)
    try:
        yield
    finally:
        spark.query(statement.replace("true", "false"))


def is_kept_only_when_asked(pair: Pair, spark: Spark) -> None:
    table, server = pair.table, pair.server
    if not table.model:
        # Its cell's own checks were left out of this run.
        table.load(pair.writer)
        getattr(table, table.changes[0])(pair.writer)
    table.answer(spark)
    server.restart()
    expect(pair.read(spark)[1], f"{table.location} was kept without the setting")
    with keeping(spark):
        table.answer(spark)
    server.restart()
    answer, taken = pair.read(spark)
    expect(answer == table.expected(), f"{table.location} answered {answer}")
    expect(not taken, f"{taken} bytes of {table.location} were not kept")


def keeps_only_what_is_read(testbed: Testbed, server: Server, spark: Spark) -> None:
    """One column of three, in one partition of two."""
    name = f"wide_{next(testbed.serial)}"
    columns = ", ".join(f"unhex(sha2(concat(id, '{c}'), 512)) AS {c}" for c in "abc")
    spark.query(
        f"""CREATE TABLE {name} USING parquet PARTITIONED BY (dt)
        LOCATION '{testbed.hdfs.uri}/warehouse/{name}'
        AS SELECT {columns}, id % 2 AS dt FROM range(0, {WIDE_ROWS}, 1, 1)"""
    )
    before = server.metric(ON_DISK)
    with keeping(spark):
        spark.query(f"SELECT sum(crc32(b)) FROM {name} WHERE dt = 1")
    server.restart()
    kept, column = server.metric(ON_DISK) - before, WIDE_ROWS // 2 * 64
    expect(column <= kept < 1.5 * column, f"kept {kept} bytes for a column of {column}")


@contextmanager
def node_in_debt(testbed: Testbed) -> Iterator[Server]:
    with testbed.other_server(*FLAGS) as server:
        testbed.hdfs.write("/ballast", bytes(BALLAST_BYTES))
        server.ask("warm", "/ballast")
        yield server
