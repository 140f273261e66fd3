"""Runs each line of standard input as Spark SQL, and prints its rows as a line of JSON."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.functions import udf


def pause_at(line: str, number: int, fifo: str) -> str:
    """Holds a scan at the line with that number, until the FIFO's writer closes it."""
    if int(line.split(maxsplit=1)[0]) == number:
        Path(fifo).read_bytes()
    return line


def serve() -> None:
    spark = SparkSession.builder.getOrCreate()
    spark.udf.register("pause_at", udf(pause_at, useArrow=False))
    for statement in sys.stdin:
        rows = spark.sql(statement).collect()
        print(json.dumps([list(row) for row in rows], default=str), flush=True)
    spark.stop()


if __name__ == "__main__":
    serve()
