"""S3 beside nginx, the mount beside `bench server`, and listings of many entries."""

import argparse
import os
import signal
import sys
from pathlib import Path

from benches.peers import prepare
from benches.peers.bench import CORES, ROOT, Bench, Failure
from benches.peers.report import Result, table

from . import listing, speed

ROWS = {"s3": speed.s3_row, "mount": speed.mount_row}


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m benches.fronts", description=__doc__)
    add = parser.add_argument
    add("step", nargs="?", choices=[*ROWS, "listing"], help="default: all")
    add("--work", type=Path, default=ROOT / "target/fronts", help="takes 3 GB")
    add("--binary", type=Path, help="a ringcache to use in place of a release build")
    add("--pairs", type=int, choices=range(1, 100), default=5, metavar="N")
    args = parser.parse_args()
    binary = (args.binary or ROOT / "target/release/ringcache").resolve()
    bench = Bench(args.work.resolve(), binary, Path(), args.pairs, None)
    os.sched_setaffinity(0, CORES)
    os.environ["PATH"] += ":/usr/sbin"
    # Unwinding ends the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    if not args.binary:
        prepare.build_ringcache()
    for name, row in ROWS.items():
        if args.step in (None, name):
            speed.prepare_file(bench)
            print(table([Result(name, list(row(bench)))]), flush=True)
    if args.step in (None, "listing"):
        listing.prepare_directories(bench)
        listing.report(bench)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"fronts: {error}")
