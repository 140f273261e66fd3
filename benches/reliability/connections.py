"""Memory hits over 10,000 connections against 20, with one read in flight on each.

The server has one processor and the client another. Exits with 1 if 10,000 keep
less than 0.9 of the throughput. A bare epoll loop shows what the kernel allows.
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
ROUNDS = 5


def bare_rate(program: Path, connections: int, block: int, server: int) -> float:
    words = [str(program), str(connections), str(block)]
    pinned = ["taskset", "-c", str(server), *words]
    with subprocess.Popen(pinned, stdout=subprocess.PIPE, text=True) as serving:
        assert serving.stdout
        try:
            address = serving.stdout.readline().strip()
            return float(subprocess.check_output([*words, address]))
        finally:
            serving.kill()


def measure(binary: Path, work: Path, block: int) -> float:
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
        rounds, bare, program = [], [], binary.with_name("bare-sockets")
        for _ in range(ROUNDS):
            rounds.append([bench(*load) for load in loads])
            bare.append([bare_rate(program, it, block, server) for it in (FEW, MANY)])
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
    few, many = map(statistics.median, zip(*bare))
    print(f"Bare epoll: {few:,.0f} and {many:,.0f} reads a second, or {many / few:.2f}")
    return rates[1] / rates[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument("--block", type=int, default=4096, help="bytes a read")
    args = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as work:
        return int(measure(args.binary, Path(work), args.block) < 0.9)


if __name__ == "__main__":
    sys.exit(main())
