"""The Python package, warm: beside s3fs on the S3 port, and beside a local file under pyarrow.

It uses the HDFS of `scripts/hdfs`, and starts one if need be. It fails if a target is missed.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import s3fs
from services import Hdfs, hdfs_directory, isolate, lay_out_package, serving

MIB = 1 << 20
FILE_BYTES = 256 * MIB
TABLE_FILES, ROWS_PER_FILE = 4, 2_000_000
MAX_OF_S3FS, MAX_OF_LOCAL = 0.5, 1.2


@dataclass(frozen=True)
class Row:
    name: str
    ours: Callable[[], object]
    theirs: Callable[[], object]
    max_ratio: float


def trips(seed: int) -> Any:
    chance, rows = np.random.default_rng(seed), ROWS_PER_FILE
    cities = pa.array([f"city {number}" for number in range(300)])
    return pa.table(
        {
            "id": np.arange(rows) + seed * rows,
            "time": np.cumsum(chance.integers(0, 1000, rows)).astype("datetime64[ms]"),
            "rider": chance.integers(0, 5_000_000, rows),
            "city": cities.take(chance.integers(0, len(cities), rows)),
            "distance": chance.exponential(5, rows),
            "fare": chance.exponential(20, rows).round(2),
        }
    )


def whole(fs: Any, path: str) -> object:
    return fs.cat_file(path)


def streamed(fs: Any, path: str) -> object:
    with fs.open(path) as file:
        return [part[-9:] for part in iter(partial(file.read, 4 * MIB), b"")]


def scattered(fs: Any, path: str) -> object:
    starts = random.Random(1).sample(range(FILE_BYTES - MIB), 500)
    ends = [start + (64 << 10) for start in starts]
    return fs.cat_ranges([path] * len(starts), starts, ends)


def scan(path: str, fs: Any, columns: list[str] | None) -> object:
    return ds.dataset(path, filesystem=fs).to_table(columns)


def rows(hdfs: Hdfs, fs: Any, s3: Any, work: Path) -> Iterator[Row]:
    path = hdfs.write("bench/file", np.random.default_rng(0).bytes(FILE_BYTES))
    for name, read in [
        ("256 MiB at once", whole),
        ("256 MiB in reads of 4 MiB", streamed),
        ("500 ranges of 64 KiB", scattered),
    ]:
        ours, theirs = partial(read, fs, path), partial(read, s3, "bench/file")
        yield Row(f"{name}, beside s3fs", ours, theirs, MAX_OF_S3FS)

    (local := work / "trips").mkdir()
    for number in range(TABLE_FILES):
        pq.write_table(trips(number), file := local / f"{number}.parquet")
        hdfs.write(f"bench/trips/{file.name}", file.read_bytes())
    size = sum(file.stat().st_size for file in local.iterdir()) // MIB
    for name, columns in [("all columns", None), ("two columns", ["city", "distance"])]:
        ours = partial(scan, f"{hdfs.uri}/bench/trips", fs, columns)
        theirs = partial(scan, str(local), None, columns)
        title = f"Scan of {size} MiB of Parquet, {name}, beside local files"
        yield Row(title, ours, theirs, MAX_OF_LOCAL)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    result = work()
    ended = time.perf_counter()
    del result
    return ended - began


def measure(row: Row, fs: Any, pairs: int) -> bool:
    for _ in range(3):
        if row.ours() != row.theirs():
            sys.exit(f"{row.name}: the results differ")
    before = fs.statistics()
    times = [(seconds(row.ours), seconds(row.theirs)) for _ in range(pairs)]
    read = {source: count - before[source] for source, count in fs.statistics().items()}
    if read["origin_bytes"] or read["fallback_bytes"]:
        sys.exit(f"{row.name}: not warm: {read}")
    ours, theirs = (statistics.median(side) * 1000 for side in zip(*times))
    ratios = sorted(one / other for one, other in times)
    ratio = statistics.median(ratios)
    print(
        f"| {row.name} | {ours:.0f} | {theirs:.0f} "
        f"| {ratio:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) "
        f"| {row.max_ratio}{'' if ratio <= row.max_ratio else ': MISSED'} "
        f"| {read['memory_bytes'] / sum(read.values()):.0%} |",
        flush=True,
    )
    return ratio <= row.max_ratio


def main() -> None:
    parser = argparse.ArgumentParser("benches/python/run", description=__doc__)
    add = parser.add_argument
    add("binary", type=Path, help="from `cargo build --release --workspace`")
    add("--library", type=Path, help="default: libringcache_python.so beside it")
    add("--memory", default="1GiB", help="the node's; with 128MiB it reads its disk")
    add("--pairs", type=int, choices=range(1, 100), default=45, metavar="N")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, hdfs_directory() as hdfs:
        library = args.library or args.binary.with_name("libringcache_python.so")
        lay_out_package(library, work := Path(name))
        sys.path.insert(0, name)
        import ringcache

        isolate(work)
        os.environ["HADOOP_CONF_DIR"] = str(hdfs.conf)
        with serving(args.binary, hdfs, disk="1GiB", memory=args.memory) as node:
            fs = ringcache.FileSystem(server=node.address)
            s3 = s3fs.S3FileSystem(anon=True, endpoint_url=f"http://{node.s3}")
            print("| Read | Package, ms | Other, ms | Ratio | At most | From memory |")
            print("|---|---|---|---|---|---|")
            met = [measure(row, fs, args.pairs) for row in rows(hdfs, fs, s3, work)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
