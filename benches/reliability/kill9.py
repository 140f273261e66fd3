"""Kills a server while its full cache churns, and counts wrong bytes and surviving pages.

Which pages must survive is decided without asking the server. After each kill the volume is
searched for whole pages, and those count that the client has had for over two seconds. A page
that was evicted but not yet overwritten counts too, so the share of hits is a lower bound.

The churn reads each page three times, as a full cache refuses newcomers. It never warms: that
would write the summaries at once, and so leave the timer that this measures with nothing to do.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from node import ROOT, Node
from wire import Connection

PAGE = 128 << 10
BLOCK = 4096
PAGES = 2048
FLAGS = ["--page-size=128KiB", "--memory=16MiB", "--cores=2"]
PROMISED_AFTER_SECONDS = 2
NEW_PAGES_PER_SECOND = 80


class Trial:
    """One cache directory, killed again and again."""

    def __init__(self, binary: Path, directory: Path, seed: int) -> None:
        self.binary, self.directory = binary, directory
        self.random = random.Random(seed)
        self.pages = [self.random.randbytes(PAGE) for _ in range(PAGES)]
        (directory / "origin").mkdir()
        with (directory / "origin/file").open("wb") as file:
            file.writelines(self.pages)
        self.counts: Counter[str] = Counter()
        self.start()

    def start(self) -> None:
        places = [
            f"--origin={self.directory}/origin",
            f"--cache={self.directory}/cache:64MiB",
        ]
        self.node = Node(self.binary, places + FLAGS, self.directory / "log")
        self.connection = Connection(self.node.port)
        self.handle = self.connection.open("/file")
        self.had_since: dict[int, float] = {}
        self.fetched: set[int] = set()

    def read(self, page: int) -> bool:
        data, hit = self.connection.read_in_page(self.handle, page * PAGE, PAGE)
        expected = self.pages[page]
        self.counts["checked_bytes"] += PAGE
        if data != expected:
            self.counts["wrong_bytes"] += PAGE - sum(
                a == b for a, b in zip(data, expected)
            )
        if not hit:
            self.fetched.add(page)
        if not hit or page not in self.had_since:
            self.had_since[page] = time.monotonic()
        return hit

    def bring_in(self, page: int) -> None:
        for _ in range(3):
            self.read(page)

    def churn_until_killed(self) -> float:
        """Returns when the kill came."""
        killed: list[float] = []

        def kill() -> None:
            self.node.process.kill()
            killed.append(time.monotonic())

        killer = threading.Timer(self.random.uniform(2.5, 4), kill)
        killer.start()
        with suppress(ConnectionError), closing(self.connection):
            while True:
                # In bursts, so that kills find writes in flight.
                for page in self.random.sample(range(PAGES), 4):
                    self.bring_in(page)
                time.sleep(4 / NEW_PAGES_PER_SECOND * self.random.random())
        killer.join()
        self.node.close()
        if self.node.process.returncode != -9:
            raise RuntimeError((self.directory / "log").read_text())
        return killed[0]

    def whole_pages_in_volume(self) -> set[int]:
        volume = (self.directory / "cache/ringcache.volume").read_bytes()
        by_start = {content[:16]: page for page, content in enumerate(self.pages)}
        starts = (
            (at, by_start.get(volume[at : at + 16]))
            for at in range(0, len(volume), BLOCK)
        )
        return {
            page
            for at, page in starts
            if page is not None and volume.startswith(self.pages[page], at)
        }

    def kill_and_check(self) -> None:
        promised_before = self.churn_until_killed() - PROMISED_AFTER_SECONDS
        whole = self.whole_pages_in_volume()
        old = {
            page for page, since in self.had_since.items() if since < promised_before
        } & whole
        fetched = self.fetched
        self.counts.update(kills=1, fetched_bytes=len(fetched) * PAGE)
        self.start()
        hits = {page for page in old if self.read(page)}
        for page in whole - old:
            self.read(page)
        self.counts.update(
            old_pages=len(old),
            old_hits=len(hits),
            old_pages_of_killed_run=len(old & fetched),
            old_hits_of_killed_run=len(hits & fetched),
            checksum_failures=self.node.status()["checksum_failures"],
        )


def run_trial(binary: Path, parent: Path, seed: int, kills: int) -> Counter[str]:
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        trial = Trial(binary, Path(directory), seed)
        try:
            for page in range(PAGES // 3):
                trial.bring_in(page)
            for _ in range(kills):
                trial.kill_and_check()
        finally:
            trial.node.close()
        return trial.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target", help="for the caches"
    )
    parser.add_argument("--servers", type=int, default=4, help="at once")
    parser.add_argument("--kills", type=int, default=25, help="of each server")
    args = parser.parse_args()
    with ProcessPoolExecutor(args.servers) as pool:
        trials = [
            pool.submit(run_trial, args.binary, args.dir, seed, args.kills)
            for seed in range(args.servers)
        ]
    counts: Counter[str] = sum((trial.result() for trial in trials), Counter())
    shares = {
        f"hit_share{of}": counts[f"old_hits{of}"] / counts[f"old_pages{of}"]
        for of in ("", "_of_killed_run")
    }
    print(
        json.dumps(
            {"wrong_bytes": 0, "checksum_failures": 0, **counts, **shares}, indent=2
        )
    )
    return int(counts["wrong_bytes"] > 0 or min(shares.values()) < 0.95)


if __name__ == "__main__":
    sys.exit(main())
