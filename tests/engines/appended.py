"""Spark scans a file in HDFS while it is appended to, with and without the jar."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from query_engines import Rows, Spark
from services import SERVED, wait_for
from tables import expect
from testbed import Testbed

ROWS = 20_000
APPENDED_ROWS = 500
ROW_BYTES = 1000
PAUSE_AT_ROW = 1000


@dataclass(frozen=True)
class Scenario:
    name: str
    warm: bool = False
    writer_closes: bool = True
    kills_server: bool = False


SCENARIOS = (
    Scenario("cold"),
    Scenario("cold, writer still open", writer_closes=False),
    Scenario("warm", warm=True),
    Scenario("cold, then kill -9", kills_server=True),
)


def lines(first: int, count: int) -> bytes:
    numbers = range(first, first + count)
    return b"".join((b"%09d " % n * (ROW_BYTES // 10))[:-1] + b"\n" for n in numbers)


def expected(count: int) -> Rows:
    return [[count, sum(map(zlib.crc32, lines(0, count).splitlines()))]]


class Job:
    def __init__(self, testbed: Testbed, spark: Spark, cached: bool) -> None:
        self.testbed, self.spark, self.cached = testbed, spark, cached
        self.path = f"/appended/{next(testbed.serial)}"
        self.fifo = testbed.state / self.path.replace("/", "-")[1:]
        os.mkfifo(self.fifo)
        # The scan goes on once this end of the FIFO is closed.
        self.pause = -1

    def scan(self, pauses: bool = False) -> Rows:
        line = f"pause_at(value, {PAUSE_AT_ROW}, '{self.fifo}')" if pauses else "value"
        file = self.testbed.hdfs.uri + self.path
        return self.spark.query(
            f"SELECT count(*), sum(crc32({line})) FROM text.`{file}`"
        )

    def is_paused(self, has_ended: bool) -> bool:
        """The open fails until the scan waits at the FIFO's other end."""
        expect(not has_ended, "the scan ended without pausing")
        self.pause = os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK)
        return True

    def run(self, scenario: Scenario) -> None:
        hdfs, server = self.testbed.hdfs, self.testbed.server
        what = f"{scenario.name}, {'with' if self.cached else 'without'} the jar"
        killed = self.cached and scenario.kills_server
        hdfs.write(self.path, lines(0, ROWS))
        if scenario.warm:
            self.scan()
        before = server.metric(SERVED)
        with ThreadPoolExecutor(1) as pool:
            scan = pool.submit(self.scan, pauses=True)
            wait_for("the scan to pause", lambda: self.is_paused(scan.done()))
            try:
                more, stays_open = (
                    lines(ROWS, APPENDED_ROWS),
                    not scenario.writer_closes,
                )
                hdfs.operate("append", more, path=self.path, holdOpen=stays_open)
                at_append = server.metric(SERVED) - before
                if killed:
                    server.kill()
            finally:
                os.close(self.pause)
        if killed:
            server.start()
        during = scan.result()
        if self.cached:
            size = ROWS * ROW_BYTES
            expect(0 < at_append < size, f"{what}: the append was not in mid-scan")
            is_whole = killed or server.metric(SERVED) - before >= size
            expect(is_whole, f"{what}: the node did not serve the whole scan")
        if not scenario.writer_closes:
            hdfs.operate("close", path=self.path)
        expect(during == expected(ROWS), f"{what}: the scan answered {during}")
        after = self.scan()
        expect(after == expected(ROWS + APPENDED_ROWS), f"{what}: the next, {after}")
        if killed:
            server.wait_for_fallbacks()


def check(testbed: Testbed, plain: Spark, cached: Spark) -> None:
    for spark in (plain, cached):
        # One task, so that one stream spans the append.
        spark.query("SET spark.sql.files.minPartitionNum=1")
        for scenario in SCENARIOS:
            Job(testbed, spark, spark is cached).run(scenario)
        spark.query("RESET spark.sql.files.minPartitionNum")
