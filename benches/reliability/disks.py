"""Adds, grows and removes a disk while the jar reads.

Exits with 1 if a read fails, is wrong or goes to HDFS, or a change refetches more
than 1.25 times the share that moved.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from node import ROOT, Node
from readers import DATA_BYTES, JAR, Data, Reader

SECONDS = 5
# In MiB.
FIRST = {"a": 256, "b": 256}
CHANGES = {
    "add": {"a": 256, "b": 256, "c": 256},
    "grow": {"a": 512, "b": 256, "c": 256},
    "remove": {"a": 512, "c": 256},
}


def share_that_moves(before: dict[str, int], after: dict[str, int]) -> float:
    """Of the pages, if each disk is to hold its part of the capacity."""
    old, new = sum(before.values()), sum(after.values())
    return sum(max(0, before[it] / old - after.get(it, 0) / new) for it in before)


def measure(binary: Path, jar: Path, work: Path, running: ExitStack) -> bool:
    def configure(disks: dict[str, int]) -> None:
        caches = [f"{work}/{name}:{size}MiB" for name, size in disks.items()]
        (work / "node.toml").write_text(f"cache = {json.dumps(caches)}")

    def command(*words: str) -> None:
        subprocess.check_output([binary, *words, "--server", address])

    data, before, holds = Data(work, running), FIRST, True
    configure(before)
    flags = [f"--origin={data.origin}", f"--config={work}/node.toml"]
    # So little memory that nearly every read comes from a disk.
    flags += ["--page-size=128KiB", "--memory=32MiB"]
    node = running.enter_context(closing(Node(binary, flags, work / "server.log")))
    address = f"127.0.0.1:{node.port}"
    reader = Reader(data.jar_load(jar, address, pause_ms=0), running)
    print("| Change | Reads | From HDFS | Slowest | Refetched | Limit |")
    for name, after in CHANGES.items():
        command("purge", "/data")
        command("warm", "/data")
        reader.wait_for_a_read()
        fetched, mark = node.status()["origin_bytes"], len(reader.reads)
        configure(after)
        command("reload")
        time.sleep(SECONDS)
        data.read_everything(binary, address)
        reader.wait_for_a_read()
        status, reads = node.status(), reader.reads[mark:]
        assert sum(disk["healthy"] for disk in status["disks"]) == len(after), status
        refetched = (status["origin_bytes"] - fetched) / DATA_BYTES
        limit = 1.25 * share_that_moves(before, after)
        from_hdfs = sum(read.from_hdfs for read in reads)
        print(
            f"| {name} | {len(reads)} | {from_hdfs}"
            f" | {max(read.milliseconds for read in reads) / 1000:.2f} s"
            f" | {refetched:.1%} | {limit:.1%} |",
            flush=True,
        )
        before, holds = after, holds and refetched <= limit and not from_hdfs
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument("--jar", type=Path, default=JAR)
    args = parser.parse_args()
    with ExitStack() as running:
        work = running.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target"))
        return int(not measure(args.binary, args.jar, Path(work), running))


if __name__ == "__main__":
    sys.exit(main())
