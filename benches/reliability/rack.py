"""Half of a cluster falls silent at once while the jar reads, as when a rack loses power.

Exits with 1 if a read fails or is wrong, or if reads still wait or go to HDFS
five seconds after ZooKeeper has ended the silent nodes' sessions.
"""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from node import ROOT, Node
from readers import JAR, Data, Reader, start_zookeeper

NODES = 40
SECONDS = 35
LIMIT_SECONDS = 5
SLOW_MILLISECONDS = 500


def measure(binary: Path, jar: Path, work: Path, running: ExitStack) -> bool:
    def start(number: int) -> Node:
        flags = [f"--origin={data.origin}", f"--cache={work}/cache{number}:32MiB"]
        flags += [f"--cluster={cluster}", f"--node-id=n{number}", "--cores=1"]
        flags += ["--page-size=128KiB", "--stripe-size=128KiB", "--memory=8MiB"]
        return running.enter_context(closing(Node(binary, flags, work / "servers.log")))

    data, cluster = Data(work, running), start_zookeeper(work, running)
    nodes = [start(number) for number in range(NODES)]
    rack, survivor = nodes[: NODES // 2], nodes[-1]
    # The one node that the jar was told of is in the rack too.
    reader = Reader(data.jar_load(jar, f"127.0.0.1:{rack[0].port}", 5), running)
    time.sleep(5)
    lost = time.monotonic()
    for node in rack:
        node.process.send_signal(signal.SIGSTOP)
    while sum(it["up"] for it in survivor.status()["cluster"]["members"]) > len(rack):
        time.sleep(0.2)
    known = time.monotonic() - lost
    time.sleep(max(SECONDS - known, 2 * LIMIT_SECONDS))
    reader.wait_for_a_read()
    reads = [read for read in reader.reads if read.ended > lost]
    hurt = [it for it in reads if it.from_hdfs or it.milliseconds > SLOW_MILLISECONDS]
    learnt = max((read.ended - lost for read in hurt), default=0)
    print(
        f"{len(rack)} of {NODES} nodes lost: ZooKeeper said so after {known:.1f} s. Of"
        f" {len(reads)} reads, {len(hurt)} were slow or went to HDFS, the last after {learnt:.1f} s."
    )
    return learnt <= known + LIMIT_SECONDS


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
