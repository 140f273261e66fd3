#!/usr/bin/env python3
"""Five servers, ZooKeeper and HDFS under a Rust and a Java reader, one fault at a time.

Exits with 1 if a read fails or is wrong, or a fault refetches more than it may.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from node import MIB, ROOT, Node

NODES = 5
FILES = 25
FILE_BYTES = 8 * MIB
DATA_BYTES = FILES * FILE_BYTES
PAGE_BYTES = 128 << 10
FAULT_SECONDS = 15
# Clients ask for the ring, and probe a failed node, about once a second.
CATCH_UP_SECONDS = 3


class Read(NamedTuple):
    length: int
    milliseconds: int
    from_hdfs: bool


class Reader:
    def __init__(self, command: list[str | Path]) -> None:
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.reads: list[Read] = []
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            length, milliseconds, *hdfs = line.split()
            self.reads.append(Read(int(length), int(milliseconds), bool(hdfs)))

    def wait_for_a_read(self) -> None:
        so_far = len(self.reads)
        while len(self.reads) == so_far:
            if self.process.poll() is not None:
                sys.exit("A read failed or was wrong: see above.")
            time.sleep(0.05)


class Run:
    def __init__(self, binaries: Path, work: Path, running: ExitStack) -> None:
        self.binary, self.work, self.running = binaries / "ringcache", work, running
        os.environ["RINGCACHE_HDFS_DIR"] = str(work / "hdfs")
        os.environ["RINGCACHE_ZOOKEEPER_DIR"] = str(work / "zookeeper")
        os.environ["XDG_CACHE_HOME"] = str(work)
        running.callback(script, "hdfs", "stop")
        running.callback(script, "zookeeper", "stop")
        self.origin = script("hdfs", "start")
        self.cluster = f"zk://{script('zookeeper', 'start')}"
        self.data = work / "data"
        self.data.mkdir()
        for number in range(FILES):
            content = random.Random(number).randbytes(FILE_BYTES)
            (self.data / f"f{number}").write_bytes(content)
        script("hdfs", "dfs", "-put", self.data.as_uri(), "/data")

        self.nodes: dict[int, Node] = {}
        self.fetched_by_stopped = 0
        for number in range(NODES):
            self.start(number)
        self.command("warm", "/data")
        jars = (
            f"{ROOT}/hadoop/target/ringcache-hadoop.jar:{script('hdfs', 'classpath')}"
        )
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", jars]
        source = Path(__file__).with_name("CheckedLoad.java")
        seed = f"127.0.0.1:{self.nodes[0].port}"
        self.readers = [
            Reader([binaries / "checked-load", self.cluster, self.data]),
            Reader([*java, source, seed, self.data, self.origin]),
        ]
        for reader in self.readers:
            running.callback(reader.process.kill)
            reader.wait_for_a_read()

    def start(self, number: int) -> None:
        flags = [
            f"--origin={self.origin}",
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
        for copy in self.data.iterdir():
            if self.command("cat", f"/data/{copy.name}") != copy.read_bytes():
                sys.exit(f"`ringcache cat` gave wrong bytes for {copy.name}.")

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


def script(name: str, *words: str) -> str:
    output = subprocess.check_output([ROOT / "scripts" / name, *words], text=True)
    return output.strip().rpartition("\n")[2]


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
