"""How the time and the memory of a listing grow with the directory."""

import http.client
import os
import re
import time
from functools import partial
from pathlib import Path
from statistics import median

from benches.peers.bench import MIB, Bench, Failure
from benches.peers.system import peak_resident_bytes

from .services import mounted, node_with_s3

SIZES = 10_000, 100_000


def prepare_directories(bench: Bench) -> None:
    for size in SIZES:
        directory = bench.origin / f"entries-{size}"
        directory.mkdir(exist_ok=True)
        for number in range(size):
            (directory / f"part-{number:06}.snappy.parquet").touch()


def report(bench: Bench) -> None:
    print("| Through | Entries | Seconds | Growth of peak memory |\n|---|---|---|---|")
    for size in SIZES:
        name = f"entries-{size}"
        with node_with_s3(bench) as (node, port), mounted(node) as (directory, mount):
            for through, pid, count in (
                ("S3", node.process.pid, partial(_count_keys, port, name)),
                ("The mount", mount.pid, partial(_count_names, directory / name)),
            ):
                before, seconds = peak_resident_bytes(pid), []
                for _ in range(bench.pairs):
                    began = time.monotonic()
                    if count() != size:
                        raise Failure(
                            f"{through} does not list {size} entries in {name}"
                        )
                    seconds.append(time.monotonic() - began)
                growth = (peak_resident_bytes(pid) - before) / MIB
                print(
                    f"| {through} | {size:,} | {median(seconds):.2f} | {growth:.0f} MiB |"
                )


def _count_names(directory: Path) -> int:
    return len(os.listdir(directory))


def _count_keys(port: int, bucket: str) -> int:
    connection, keys, tokens = http.client.HTTPConnection("127.0.0.1", port), 0, [""]
    while tokens:
        connection.request(
            "GET", f"/{bucket}?list-type=2&continuation-token={tokens[0]}"
        )
        page = connection.getresponse().read().decode()
        keys += page.count("<Key>")
        tokens = re.findall(r"<NextContinuationToken>(\w+)", page)
    connection.close()
    return keys
