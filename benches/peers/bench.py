"""What every row shares: sizes, depths, and the folder that holds the data."""

import os
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
DATA_BYTES = 4 * GIB
# The file that is read from memory, and that fills come from.
HOT_BYTES = 2 * GIB
SECONDS = 1.5
# Every program is held to these, so that a larger machine measures the same thing.
CORES = sorted(os.sched_getaffinity(0))[:2]
# Reads in flight over all threads, by block size.
DEPTHS = {4 * KIB: 128, 128 * KIB: 64, MIB: 16}
# Huge pages double large direct reads. These give them to the peers' allocators.
HUGE_PAGES = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"
    f":glibc.malloc.mmap_threshold={32 * MIB}:glibc.malloc.trim_threshold={GIB}"
}


class Failure(Exception):
    """A step could not be done, or a run did not measure what it claims to."""


@dataclass(frozen=True)
class Bench:
    work: Path
    binary: Path
    jar: Path
    pairs: int
    traces: Path | None
    # The name of the HDFS that it uses.
    cluster: str = "hdfs"

    @property
    def origin(self) -> Path:
        return self.work / "origin"

    @property
    def big_file(self) -> Path:
        return self.origin / "big"

    @property
    def hot_file(self) -> Path:
        return self.origin / "hot"

    def driver(self, name: str) -> Path:
        return self.work / "drivers/release" / name


def size_name(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"
