#!/usr/bin/env python3
"""Five servers, ZooKeeper and HDFS under a Rust and a Java reader, one fault at a time.

Exits with 1 if a read fails or is wrong, or a fault refetches more than it may.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from node import ROOT, Node
from readers import DATA_BYTES, JAR, Data, Read, Reader, script, start_zookeeper

NODES = 5
PAGE_BYTES = 128 << 10
FAULT_SECONDS = 15
# Clients ask for the ring, and probe a failed node, about once a second.
CATCH_UP_SECONDS = 3


class Run:
    def __init__(self, binaries: Path, work: Path, running: ExitStack) -> None:
        self.binary, self.work, self.running = binaries / "ringcache", work, running
        self.data = Data(work, running)
        self.cluster = start_zookeeper(work, running)
        self.nodes: dict[int, Node] = {}
        self.fetched_by_stopped = 0
        for number in range(NODES):
            self.start(number)
        self.command("warm", "/data")
        seed = f"127.0.0.1:{self.nodes[0].port}"
        self.readers = [
            Reader(
                [binaries / "checked-load", self.cluster, self.data.copies], running
            ),
            Reader(self.data.jar_load(JAR, seed, pause_ms=20), running),
        ]

    def start(self, number: int) -> None:
        flags = [
            f"--origin={self.data.origin}",
            f"--cache={self.work}/cache{number}:256MiB",
            f"--cluster={self.cluster}",
            f"--node-id=n{number}",
            f"--page-size={PAGE_BYTES}",
            f"--stripe-size={PAGE_BYTES}",
            "--memory=64MiB",
            "--cores=1",
        ]
        self.nodes[number] = Node(self.binary, flags, self.work / "servers.log")
        self.running.callback(self.nodes[number].close)

    def stop(self, number: int, how: signal.Signals) -> None:
        node = self.nodes.pop(number)
        self.fetched_by_stopped += node.status()["origin_bytes"]
        node.process.send_signal(how)
        node.process.wait()

    def command(self, *words: str) -> bytes:
        return subprocess.check_output([self.binary, *words, "--server", self.cluster])

    def fetched(self) -> int:
        running = sum(node.status()["origin_bytes"] for node in self.nodes.values())
        return self.fetched_by_stopped + running

    def read_everything(self) -> None:
        self.data.read_everything(self.binary, self.cluster)

    def reads_since(self, marks: list[int]) -> list[Read]:
        return [read for it, at in zip(self.readers, marks) for read in it.reads[at:]]

    def marks(self) -> list[int]:
        return [len(reader.reads) for reader in self.readers]

    def start_afresh(self) -> None:
        """Leaves one copy of everything, so that no fault gains from the one before."""
        time.sleep(CATCH_UP_SECONDS)
        self.command("purge", "/data")
        self.command("warm", "/data")
        totals = json.loads(self.command("status", "--json"))["totals"]
        assert totals["used_bytes"] == DATA_BYTES, totals


# Each fault returns the most bytes that it may refetch.


def kill_one(run: Run) -> float:
    run.stop(1, signal.SIGKILL)
    time.sleep(FAULT_SECONDS)
    run.read_everything()
    run.start(1)
    return 1.25 / NODES * DATA_BYTES


def freeze_one(run: Run) -> float:
    run.nodes[2].process.send_signal(signal.SIGSTOP)
    time.sleep(FAULT_SECONDS)
    run.read_everything()
    run.nodes[2].process.send_signal(signal.SIGCONT)
    return 1.25 / NODES * DATA_BYTES


def restart_all_in_turn(run: Run) -> float:
    """A read is allowed the pages that it touches, until clients have caught up."""
    allowed = 0
    for number in range(NODES):
        marks = run.marks()
        run.stop(number, signal.SIGTERM)
        time.sleep(1)
        run.start(number)
        time.sleep(CATCH_UP_SECONDS)
        allowed += sum(read.length + PAGE_BYTES for read in run.reads_since(marks))
        before = run.fetched()
        run.read_everything()
        if run.fetched() > before:
            sys.exit(f"Data was refetched after n{number} was back.")
    return allowed / NODES * 1.25


def kill_zookeeper(run: Run) -> float:
    script("zookeeper", "kill")
    time.sleep(FAULT_SECONDS)
    run.read_everything()
    script("zookeeper", "start")
    time.sleep(FAULT_SECONDS)
    return 0


def freeze_zookeeper(run: Run) -> float:
    """For longer than a session lasts, so that it wakes to end them all."""
    pid = int((run.work / "zookeeper/pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    time.sleep(FAULT_SECONDS)
    run.read_everything()
    os.kill(pid, signal.SIGCONT)
    time.sleep(FAULT_SECONDS)
    return 0


def add_one(run: Run) -> float:
    run.start(NODES)
    time.sleep(CATCH_UP_SECONDS)
    return 1.25 / (NODES + 1) * DATA_BYTES


def measure(run: Run, fault: Callable[[Run], float]) -> bool:
    run.start_afresh()
    before, marks = run.fetched(), run.marks()
    allowed = fault(run)
    time.sleep(CATCH_UP_SECONDS)
    run.read_everything()
    for reader in run.readers:
        reader.wait_for_a_read()
    refetched, reads = run.fetched() - before, run.reads_since(marks)
    print(
        f"| {fault.__name__.replace('_', ' ')} | {len(reads)}"
        f" | {sum(read.from_hdfs for read in reads)}"
        f" | {max(read.milliseconds for read in reads) / 1000:.2f} s"
        f" | {refetched / DATA_BYTES:.1%} | {allowed / DATA_BYTES:.1%} |",
        flush=True,
    )
    return refetched <= allowed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    where = "the directory with ringcache and checked-load"
    parser.add_argument(
        "--binaries", type=Path, default=ROOT / "target/release", help=where
    )
    binaries = parser.parse_args().binaries
    with ExitStack() as running:
        work = running.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target"))
        run = Run(binaries, Path(work), running)
        print("| Fault | Reads | From HDFS | Slowest | Refetched | Limit |")
        faults = [kill_one, freeze_one, restart_all_in_turn]
        faults += [kill_zookeeper, freeze_zookeeper, add_one]
        held = [measure(run, fault) for fault in faults]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
