"""Runs each line of standard input as Spark SQL, and prints its rows as a line of JSON."""

import json
import sys

from pyspark.sql import SparkSession


def serve() -> None:
    spark = SparkSession.builder.getOrCreate()
    for statement in sys.stdin:
        rows = spark.sql(statement).collect()
        print(json.dumps([list(row) for row in rows], default=str), flush=True)
    spark.stop()


if __name__ == "__main__":
    serve()
