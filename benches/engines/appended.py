#!/usr/bin/env python3
"""Has real Spark scan a file in HDFS while it is appended to, with and without ringcache.

Exits with 1 if an answer differs from HDFS's, or if the cache did not serve the scan.
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import install
import services
from comparison import SERVED
from query_engines import JAR, Rows, Spark

ROWS = 60_000
APPENDED_ROWS = 500
ROW_BYTES = 1000
PAUSE_AT_ROW = 2000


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


@dataclass
class Job:
    hdfs: services.Hdfs
    server: services.Server
    fifo: Path
    # The scan goes on once this end of the FIFO is closed.
    pause: int = -1

    def scan(self, spark: Spark, path: str, pauses: bool = False) -> Rows:
        """One task, so that one stream spans the append."""
        spark.query("SET spark.sql.files.minPartitionNum=1")
        line = f"pause_at(value, {PAUSE_AT_ROW}, '{self.fifo}')" if pauses else "value"
        return spark.query(
            f"SELECT count(*), sum(crc32({line})) FROM text.`{self.hdfs.uri}{path}`"
        )

    def run(
        self, spark: Spark, path: str, scenario: Scenario, cached: bool
    ) -> tuple[Rows, list[str]]:
        """Returns the answers during the append and after it, and what else is amiss."""
        self.hdfs.operate("write", lines(0, ROWS), path=path)
        if scenario.warm:
            self.scan(spark, path)
        before = self.server.metric(SERVED)
        with ThreadPoolExecutor(1) as pool:
            scan = pool.submit(self.scan, spark, path, pauses=True)
            services.wait_for("the scan to pause", lambda: self.is_paused(scan.done()))
            self.hdfs.operate(
                "append",
                lines(ROWS, APPENDED_ROWS),
                path=path,
                holdOpen=not scenario.writer_closes,
            )
            at_append = self.server.metric(SERVED) - before
            killed = cached and scenario.kills_server
            if killed:
                self.server.kill()
            os.close(self.pause)
            during = scan.result()
        served = at_append if killed else self.server.metric(SERVED) - before
        if killed:
            self.server.start()
        if not scenario.writer_closes:
            self.hdfs.operate("close", path=path)
        answers = during + self.scan(spark, path)
        print(
            f"| {scenario.name} | {'jar' if cached else 'HDFS'} | {answers[0]}"
            f" | {answers[1]} | {at_append / 1e6:.1f} | {served / 1e6:.1f} |"
        )
        faults = []
        if [row[0] for row in answers] != [ROWS, ROWS + APPENDED_ROWS]:
            faults.append("the row counts are wrong")
        if cached and not 0 < at_append < ROWS * ROW_BYTES:
            faults.append("the append did not fall within a scan through the cache")
        if cached and not killed and served < ROWS * ROW_BYTES:
            faults.append("the cache did not serve the whole scan")
        return answers, faults

    def is_paused(self, has_ended: bool) -> bool:
        """The open fails until the scan waits at the FIFO's other end."""
        if has_ended:
            raise RuntimeError("the scan ended without pausing: see spark.log")
        self.pause = os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK)
        return True


def compare(binary: Path, work: Path) -> list[str]:
    state = work / "run-appended"
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir()
    os.mkfifo(state / "pause")
    faults = []
    answers: dict[Scenario, Rows] = {}
    with ExitStack() as running:
        running.callback(shutil.rmtree, state / "cache", ignore_errors=True)
        hdfs = services.Hdfs(state / "hdfs")
        running.callback(hdfs.script, "stop")
        server = services.Server(binary, hdfs.uri, state, 1024)
        running.callback(server.kill)
        job = Job(hdfs, server, state / "pause")
        print(
            "| Scan | Client | Rows and CRC | Next scan | MB at the append | MB served |"
        )
        print("|---|---|---|---|---|---|")
        for name, cached in (("plain", False), ("cached", True)):
            spark = Spark(work, state / name, hdfs.uri, cached, tables=())
            for number, scenario in enumerate(SCENARIOS):
                rows, amiss = job.run(spark, f"/{name}/{number}", scenario, cached)
                if rows != answers.setdefault(scenario, rows):
                    amiss.append("the answer is not HDFS's")
                faults += [f"{scenario.name}, {name}: {fault}" for fault in amiss]
            spark.stop()
    return faults


def main() -> int:
    target = services.ROOT / "target"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--binary", type=Path, default=target / "release/ringcache", help="the server")
    add("--work", type=Path, default=target / "engines", help="for downloads and logs")
    add("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.in_namespace:
        install.require_build(args.binary, JAR)
        args.work.mkdir(parents=True, exist_ok=True)
        install.python_tools(args.work, install.SPARK_PACKAGE)
        subprocess.check_output([services.HDFS_SCRIPT, "classpath"])
        services.run_again_in_new_namespaces()
    services.enter_loopback_only_namespace()
    faults = compare(args.binary, args.work.resolve())
    print("", *(faults or ["Every answer was HDFS's."]), sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
