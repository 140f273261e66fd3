"""Measures ringcache beside fio, foyer, nginx, Alluxio's local cache and plain HDFS.

Steps: prepare (build, fetch, write and warm), run (measure), report (write the table
and chart into the manual), stop (end HDFS). Without a step, all four run in turn.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import cold_rows, hdfs, java_rows, latency_rows, miss_rows, prepare, speed_rows
from .bench import CORES, ROOT, Bench, Failure
from .figures import Line
from .report import Result, publish, table
from .system import read_past_page_cache


class Row(NamedTuple):
    measure: Callable[[Bench], Iterator[Line]]
    needs: Sequence[Callable[[Bench], None]]


NODE = [prepare.big_file, prepare.warm_node]
COLD = [prepare.big_file, prepare.java_classes]
JAVA = [*COLD, prepare.hdfs_file]
TRACES = [*JAVA, java_rows.write_trace_files]
ROWS = {
    "engine": Row(
        speed_rows.engine_row,
        [prepare.big_file, prepare.drivers, prepare.engine_volumes],
    ),
    "server": Row(speed_rows.server_row, [prepare.drivers, *NODE]),
    "latency": Row(latency_rows.latency_row, NODE),
    "memory": Row(speed_rows.memory_row, [prepare.drivers, *NODE, prepare.hot_file]),
    "java": Row(java_rows.disk_row, [*JAVA, java_rows.warm_disk_caches]),
    "traces": Row(java_rows.traces_row, TRACES),
    "arena": Row(java_rows.arena_row, TRACES),
    "splits": Row(java_rows.splits_row, TRACES),
    "secured": Row(java_rows.secured_row, TRACES),
    "cold": Row(cold_rows.loopback_row, COLD),
    "kerberos": Row(cold_rows.kerberos_row, COLD),
    "delayed": Row(cold_rows.delayed_row, [*COLD, cold_rows.build_relay]),
    "bucket": Row(cold_rows.bucket_row, [prepare.big_file, cold_rows.build_relay]),
    "streams": Row(miss_rows.streams_row, []),
    "stalled": Row(miss_rows.stalled_row, JAVA),
    "fill": Row(latency_rows.fill_row, [*NODE, prepare.hot_file]),
    "isolation": Row(latency_rows.isolation_row, NODE),
    "scaling": Row(speed_rows.scaling_row, [*NODE, prepare.trees]),
}

# What each row reads from the disk, under the work folder.
DISK_FILES = {
    "engine": ["origin/big", "ringcache-bench-engine", "foyer-[0-9]*"],
    "java": ["alluxio", "hdfs-cache"],
    "fill": ["cache"],
    "scaling": ["cache"],
} | {row: ["origin/big", "cache"] for row in ("server", "latency", "isolation")}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m benches.peers", description=__doc__)
    add = parser.add_argument
    add("step", nargs="?", choices=["prepare", "run", "report", "stop"])
    add("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    work, page = ROOT / "target/peers", ROOT / "docs/performance.md"
    add("--work", type=Path, default=work, help="on the disk to measure; takes 42 GB")
    add("--binary", type=Path, help="a ringcache to use in place of a release build")
    add("--jar", type=Path, help="a ringcache-hadoop.jar to use in place of a new one")
    add("--traces", type=Path, help="the folder of {presto,spark}-tpch.csv.xz")
    add("--pairs", type=int, choices=range(1, 100), default=5, metavar="N")
    add("--page", type=Path, default=page, help="where the report goes")
    args = parser.parse_intermixed_args()
    if unknown := [row for row in args.rows if row not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}: use {', '.join(ROWS)}")
    possible = [row for row in ROWS if args.traces or ROWS[row].needs is not TRACES]
    if impossible := [row for row in args.rows if row not in possible]:
        parser.error(f"the row {impossible[0]} needs --traces")
    args.rows = args.rows or possible
    return args


def prepare_rows(bench: Bench, rows: list[str]) -> None:
    for step in dict.fromkeys(step for row in rows for step in ROWS[row].needs):
        print(f"preparing: {step.__name__.replace('_', ' ')}", file=sys.stderr)
        step(bench)
    os.sync()
    for row in rows:
        (bench.work / f"{row}.prepared").touch()


def run_row(bench: Bench, row: str) -> bool:
    if not (bench.work / f"{row}.prepared").exists():
        raise Failure(f"{bench.work} is not ready for {row}: use `prepare {row}` first")
    began, result = time.monotonic(), Result(row, [])
    for pattern in DISK_FILES.get(row, []):
        for path in bench.work.glob(pattern):
            read_past_page_cache(path)
    try:
        result.lines.extend(ROWS[row].measure(bench))
    except (Failure, OSError) as failure:
        result.problem = f"failed: {failure}"
    result.save(bench.work)
    print(f"{row}, in {time.monotonic() - began:.0f} s")
    print(table([result], targets=True), flush=True)
    return result.problem is None


def main() -> int:
    args = parse_arguments()
    binary = (args.binary or ROOT / "target/release/ringcache").resolve()
    jar = (args.jar or ROOT / "hadoop/target/ringcache-hadoop.jar").resolve()
    bench = Bench(args.work.resolve(), binary, jar, args.pairs, args.traces)
    bench.work.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, CORES)
    os.environ["PATH"] += ":/usr/sbin"
    # Unwinding ends the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    succeeded = []
    try:
        if args.step in (None, "prepare"):
            if not args.binary:
                prepare.build_ringcache()
            if not args.jar and any(
                prepare.java_classes in ROWS[row].needs for row in args.rows
            ):
                prepare.build_jar()
            prepare_rows(bench, args.rows)
        if args.step in (None, "run"):
            succeeded = [run_row(bench, row) for row in args.rows]
        if args.step in (None, "report"):
            publish([Result.load(bench.work, row) for row in ROWS], args.page)
    finally:
        if args.step in (None, "stop"):
            hdfs.stop(bench)
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"peers: {error}")
