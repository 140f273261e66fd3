"""Runs each line of standard input as Spark SQL, and answers with a line of JSON.

That is a list of rows, or the error as a string.
"""

import json
import os
import sys
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.functions import udf


def pause_at(line: str, number: int, fifo: str) -> str:
    """Holds a scan at the line with that number, until the FIFO's writer closes it."""
    if int(line.split(maxsplit=1)[0]) == number:
        Path(fifo).read_bytes()
    return line


def serve() -> None:
    # The JVM inherits standard output, and some table formats print there.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    spark = SparkSession.builder.getOrCreate()
    spark.udf.register("pause_at", udf(pause_at, useArrow=False))
    for statement in sys.stdin:
        answer: object
        try:
            answer = [list(row) for row in spark.sql(statement).collect()]
        except (Py4JJavaError, PySparkException) as error:
            answer = str(error)
        print(json.dumps(answer, default=str), file=answers, flush=True)
    spark.stop()


if __name__ == "__main__":
    serve()
