"""Reads of 1 MiB from the cache's disk, through each front end and its reference."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benches.peers import prepare
from benches.peers.bench import CORES, DEPTHS, GIB, HERE, MIB, Bench
from benches.peers.figures import Line, Run, interleave, throughput
from benches.peers.nginx import DIRECTIO, Nginx, nginx
from benches.peers.node import Node, Reader, require_source
from benches.peers.system import (
    device_bytes,
    drop_from_page_cache,
    output,
    read_past_page_cache,
)

from .services import mounted, node_with_s3

PATH = "/bucket/big"
# The memory tier must hold well under a tenth of it.
FILE_BYTES = 2 * GIB


def prepare_file(bench: Bench) -> None:
    prepare.require_tools("taskset", "nginx")
    file = bench.origin / PATH[1:]
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists() or file.stat().st_size != FILE_BYTES:
        with file.open("wb") as written:
            written.writelines(os.urandom(MIB) for _ in range(FILE_BYTES // MIB))
    with node_with_s3(bench) as (node, _):
        node.tell("warm", PATH)
    os.sync()
    drop_from_page_cache([file])


def s3_row(bench: Bench) -> Iterator[Line]:
    # Without foyer, which takes minutes to build.
    build = ["cargo", "build", "--release", "--locked", "--no-default-features"]
    output([*build, "--target-dir", bench.work / "drivers"], cwd=HERE / "drivers")
    for path in bench.origin / "bucket", bench.work / "cache":
        read_past_page_cache(path)
    with (
        node_with_s3(bench) as (node, port),
        nginx(bench, DIRECTIO.format(block=MIB)) as web,
    ):
        # To the load generator, it is one more web server.
        s3 = Nginx(bench, [node.process.pid], [port] * len(CORES))
        for server in s3, web:
            server.read(PATH, MIB, seconds=0.5)
        ours, peer = interleave(
            bench,
            lambda: _from_the_cache_disk(node, partial(s3.read, PATH, MIB)),
            lambda: web.read(PATH, MIB).from_disk("nginx"),
        )
    yield throughput("S3 from disk, 1 MiB", "nginx directio", ours, peer, 0.9)


def mount_row(bench: Bench) -> Iterator[Line]:
    read_past_page_cache(bench.work / "cache")
    reader = Reader(MIB, DEPTHS[MIB], PATH)
    for flags in [], ["--no-page-cache"]:
        with node_with_s3(bench) as (node, _), mounted(node, *flags) as (directory, _):
            scan = partial(_read_through, node, directory / PATH[1:])
            node.warm_up(reader)
            scan()
            ours, reference = interleave(
                bench,
                partial(_from_the_cache_disk, node, scan),
                partial(node.read, reader),
            )
        name = " ".join(["One sequential reader, mount", *flags])
        yield throughput(name, "bench server", ours, reference, 0.6)


def _from_the_cache_disk(node: Node, read: partial[Run]) -> Run:
    before = node.status()["read_bytes"]
    run, after = read(), node.status()["read_bytes"]
    served = require_source("disk", {it: after[it] - before[it] for it in after})
    return replace(run, bytes=min(served, run.bytes)).from_disk("the server")


def _read_through(node: Node, path: Path) -> Run:
    drop_from_page_cache([path])
    buffer, total, before = bytearray(MIB), 0, device_bytes(node.process.pid)
    began = time.monotonic()
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            total += count
    seconds = time.monotonic() - began
    return Run(total, seconds, device_bytes=device_bytes(node.process.pid) - before)
