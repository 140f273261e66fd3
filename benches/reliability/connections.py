"""Memory hits over 10,000 connections against 20, with one read in flight on each.

The server has one processor and the client another. Exits with 1 if 10,000 keep
less than 0.9 of the throughput. The last row has all but 20 of them silent.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from node import MIB, ROOT, Node
from wire import Connection

FEW, MANY = 20, 10_000
ROUNDS = 3


def measure(binary: Path, work: Path, block: str) -> float:
    def bench(connections: int, depth: int, silent: int) -> dict[str, Any]:
        load = f"bench server --path /file --block {block} --seconds 4 --json"
        load += f" --connections {connections} --depth {depth} --pin {client}"
        words = [str(binary), *load.split(), "--server", f"127.0.0.1:{node.port}"]
        with ExitStack() as held:
            for _ in range(silent):
                held.enter_context(closing(Connection(node.port))).open("/file")
            return json.loads(subprocess.check_output(words))

    server, *_, client = sorted(os.sched_getaffinity(0))
    (work / "origin").mkdir()
    (work / "origin/file").write_bytes(os.urandom(64 * MIB))
    flags = [f"--origin={work}/origin", f"--cache={work}/cache:128MiB", "--cores=1"]
    # Shared memory is for a process's first few connections only.
    flags += ["--memory=1GiB", f"--max-connections={2 * MANY}", "--shared-memory=off"]
    os.sched_setaffinity(0, [server])
    with closing(Node(binary, flags, work / "server.log")) as node:
        os.sched_setaffinity(0, [client])
        bench(FEW, FEW, 0)
        loads = [(FEW, FEW, 0), (MANY, MANY, 0), (MANY, FEW, 0), (FEW, FEW, MANY - FEW)]
        rounds = [[bench(*load) for load in loads] for _ in range(ROUNDS)]
    print(
        "| In use | Silent | In flight | Reads a second | Of 20 | CPU s/GB: server | client |"
    )
    rates: list[float] = []
    for (connections, depth, silent), reports in zip(loads, zip(*rounds)):
        rate, server_cpu, client_cpu = (
            statistics.median(report[key] for report in reports)
            for key in (
                "ops_per_second",
                "cpu_seconds_per_gb",
                "client_cpu_seconds_per_gb",
            )
        )
        rates.append(rate)
        print(
            f"| {connections} | {silent} | {depth} | {rate:,.0f} | {rate / rates[0]:.2f}"
            f" | {server_cpu:.2f} | {client_cpu:.2f} |"
        )
    return rates[1] / rates[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument("--block", default="4KiB", help="the size of each read")
    args = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as work:
        return int(measure(args.binary, Path(work), args.block) < 0.9)


if __name__ == "__main__":
    sys.exit(main())
