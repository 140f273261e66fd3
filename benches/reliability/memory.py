"""Peak resident memory under heavy loads, against --memory + 100 MiB + the index.

One server takes each load in turn, so that what one leaves in the heap counts against the next,
and then all of them together. It needs `scripts/hdfs start --ha --datanodes 5`.
"""

import argparse
import json
import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from loads import Loads, make_origin
from node import MIB, ROOT, Node

ALLOWANCE_MIB = 100
HDFS_STATE = ROOT / os.environ.get("RINGCACHE_HDFS_DIR", "target/hdfs")
TOGETHER = ["handles", "connections", "http_flood", "cold_hdfs", "stalled_readers"]
# The first two make the arena resident, so that it leaves the others no slack.
IN_TURN = ["scan", "stalled_readers", "tiny_files", "deep_pipelines", *TOGETHER[:-1]]
ROUNDS = [[load] for load in IN_TURN] + [TOGETHER]


def tell_hdfs(request: dict[str, str], body: bytes = b"") -> None:
    port = int((HDFS_STATE / "control").read_text())
    with socket.create_connection(("127.0.0.1", port)) as control:
        control.sendall(
            json.dumps({**request, "bytes": len(body)}).encode() + b"\n" + body
        )
        reply = json.load(control.makefile())
    if reply.get("error"):
        raise RuntimeError(reply["error"])


@contextmanager
def files_in_hdfs() -> Iterator[list[str]]:
    directory = f"/memory-benchmark-{os.getpid()}"
    paths = [f"{directory}/{number}" for number in range(12)]
    try:
        for number, path in enumerate(paths):
            coding = {"ecPolicy": "RS-3-2-1024k"} if number % 2 else {}
            tell_hdfs({"op": "write", "path": path, **coding}, os.urandom(24 * MIB))
        yield [f"hdfs://mini{path}" for path in paths]
    finally:
        tell_hdfs({"op": "delete", "path": directory})


def measure(node: Node, memory_mib: int, hdfs_files: list[str]) -> float:
    """Prints a row for each round, and returns the largest excess."""
    worst = 0.0
    for names in ROUNDS:
        before, began = node.status(), time.monotonic()
        with ExitStack() as held:
            for name in names:
                getattr(Loads(node, held, hdfs_files, memory_mib), name)()
        after = node.status()
        peak, index = (
            node.take_peak_resident_bytes() / MIB,
            after["memory"]["index_bytes"] / MIB,
        )
        sent = sum(after["read_bytes"].values()) - sum(before["read_bytes"].values())
        fetched = after["origin_bytes"] - before["origin_bytes"]
        excess = peak - memory_mib - index
        worst = max(worst, excess)
        print(
            f"{memory_mib:6} {names[0] if len(names) == 1 else 'together':16} {peak:6.0f}"
            f" {index:6.0f} {excess:6.0f} {sent / MIB:7.0f} {fetched / MIB:7.0f}"
            f" {time.monotonic() - began:7.0f}",
            flush=True,
        )
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target", help="for the cache"
    )
    parser.add_argument("--memory-mib", type=int, nargs="+", default=[64, 512])
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.environ["HADOOP_CONF_DIR"] = str(HDFS_STATE / "conf")
    worst = 0.0
    with (
        tempfile.TemporaryDirectory(dir=args.dir) as scratch,
        files_in_hdfs() as hdfs_files,
    ):
        directory = Path(scratch)
        make_origin(directory / "origin")
        print(
            "memory load               peak  index excess    sent fetched seconds (sizes in MiB)"
        )
        for memory_mib in args.memory_mib:
            flags = [f"--origin={directory}/origin", "--origin=hdfs://mini"]
            flags += [
                f"--cache={directory}/{memory_mib}:3GiB",
                f"--memory={memory_mib}MiB",
            ]
            with closing(Node(args.binary, flags, directory / "log")) as node:
                worst = max(worst, measure(node, memory_mib, hdfs_files))
    return int(worst > ALLOWANCE_MIB)


if __name__ == "__main__":
    sys.exit(main())
