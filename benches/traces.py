#!/usr/bin/env python3
"""Replays public traces and prints the table of docs/internals/admission.md, with LRU beside it."""

import argparse
import csv
import json
import lzma
import subprocess
from collections import OrderedDict
from pathlib import Path
from statistics import fmean

MIB = 1 << 20
ROWS = [
    ("arc-oltp", 2000),
    ("arc-oltp", 10000),
    ("arc-p3", 32768),
    ("arc-p3", 131072),
    ("facebook-2010", 10000),
    ("facebook-2010", 50000),
]


def lru_hit_rate(trace: bytes, capacity_mib: int) -> float:
    """With no overhead. Every read of these traces is of whole 1 MiB pages."""
    cache: OrderedDict[tuple[str, int], None] = OrderedDict()
    hits = pages = 0
    for read in csv.DictReader(trace.decode().splitlines()):
        first = int(read["offset"]) // MIB
        for page in range(first, first + int(read["length"]) // MIB):
            key = (read["file"], page)
            pages += 1
            hits += key in cache
            cache[key] = None
            cache.move_to_end(key)
            if len(cache) > capacity_mib:
                cache.popitem(last=False)
    return hits / pages


def replay(program: str, trace: bytes, capacity_mib: int) -> tuple[float, float]:
    """The shares of the requested bytes that hit, and that were written."""
    command = [program, "replay", "-", "--capacity", f"{capacity_mib}MiB", "--json"]
    report = json.loads(subprocess.check_output(command, input=trace))
    return report["byte_hit_rate"], report["disk_written_bytes"] / report[
        "requested_bytes"
    ]


def print_row(trace: str, capacity: str, shares: list[float]) -> None:
    print(
        "|",
        " | ".join([trace, capacity, *(f"{100 * share:.1f}" for share in shares)]),
        "|",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.csv.xz for each trace")
    parser.add_argument("--ringcache", default="target/release/ringcache")
    args = parser.parse_args()
    print("| Trace | Capacity | Hits | LRU hits | Writes | LRU writes |")
    print("|---|---|---|---|---|---|")
    table = []
    for name, capacity_mib in ROWS:
        trace = lzma.decompress((args.folder / f"{name}.csv.xz").read_bytes())
        hits, writes = replay(args.ringcache, trace, capacity_mib)
        lru = lru_hit_rate(trace, capacity_mib)
        table.append([hits, lru, writes, 1 - lru])
        print_row(name, f"{capacity_mib} MiB", table[-1])
    print_row("Mean", "", [fmean(column) for column in zip(*table, strict=True)])


if __name__ == "__main__":
    main()
