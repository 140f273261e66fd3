"""Throughput: the engine, the server from disk and from memory, and at scale."""

import subprocess
from collections.abc import Iterator
from functools import partial

from .bench import CORES, DEPTHS, HOT_BYTES, KIB, MIB, Bench, size_name
from .figures import Line, Run, interleave, throughput
from .local import engine, fio, foyer
from .nginx import DIRECTIO, SENDFILE, Nginx, nginx
from .node import SMALL_MEMORY_BYTES, Reader, serve
from .system import (
    load_into_page_cache,
    output,
    peak_resident_bytes,
)

# Two trees of the same size, by their number of files.
FEW_FILES, MANY_FILES = 1_000, 10_000
TREE_BYTES = MANY_FILES * 128 * KIB
# What a server may take beyond --memory and its index.
OVERHEAD_BYTES = 100 * MIB


def engine_row(bench: Bench) -> Iterator[Line]:
    for block in DEPTHS:
        contenders = [
            partial(fio, bench, block),
            partial(engine, bench, block),
            partial(foyer, bench, block, block),
        ]
        if block == 4 * KIB:
            contenders.append(partial(foyer, bench, MIB, block))
        device, ours, peer, *large_entries = interleave(bench, *contenders)
        name = f"Engine, {size_name(block)}"
        yield throughput(name, "fio", ours, device, 0.95)
        yield throughput(name, "foyer", ours, peer, None)
        mine, other = ([run.cpu_seconds_per_gb for run in it] for it in (ours, peer))
        yield Line(f"{name}, CPU", "foyer", "s/GB", mine, other, "≤", 0.5)
        for runs in large_entries:
            yield throughput(f"{name} of a 1 MiB page", "foyer", ours, runs, 30)


def server_row(bench: Bench) -> Iterator[Line]:
    def direct_read(web: Nginx, block: int) -> Run:
        return web.read("/big", block).from_disk("nginx")

    for block, depth in DEPTHS.items():
        with serve(bench) as node, nginx(bench, DIRECTIO.format(block=block)) as web:
            node.warm_up(Reader(block, depth))
            web.read("/big", block, seconds=0.5)
            device, ours, peer = interleave(
                bench,
                partial(fio, bench, block),
                partial(node.read, Reader(block, depth)),
                partial(direct_read, web, block),
            )
        name = f"Server from disk, {size_name(block)}"
        yield throughput(name, "fio", ours, device, 0.85)
        yield throughput(name, "nginx directio", ours, peer, 1.25)


def memory_row(bench: Bench) -> Iterator[Line]:
    reader = Reader(MIB, DEPTHS[MIB], "/hot")
    with serve(bench, HOT_BYTES // 4 * 7) as node, nginx(bench, SENDFILE) as web:

        def cached_read() -> Run:
            load_into_page_cache(bench.hot_file)
            return web.read(reader.path, MIB).from_memory("nginx")

        output(node.command("cat", reader.path), stdout=subprocess.DEVNULL)
        node.warm_up(reader)
        node.wait_until_writes_stop()
        ours, peer = interleave(bench, lambda: node.read(reader, "memory"), cached_read)
    yield throughput("Server from memory, 1 MiB", "nginx sendfile", ours, peer, 1.25)


def scaling_row(bench: Bench) -> Iterator[Line]:
    few, many = len(CORES), 10 * len(CORES)
    with serve(bench) as node:

        def compare(name: str, against: str, large: Reader, small: Reader) -> Line:
            node.warm_up(large)
            node.warm_up(small)
            readers = partial(node.read, large), partial(node.read, small)
            ours, before = interleave(bench, *readers)
            name = f"{name}, {size_name(large.block)}"
            return throughput(name, against, ours, before, 0.8)

        for block, depth in DEPTHS.items():
            depth = max(depth, many)
            readers = (Reader(block, depth, connections=n) for n in (many, few))
            yield compare(f"{many} connections", f"{few} connections", *readers)
        for block in (4 * KIB, 128 * KIB):
            trees = (f"/files-{count}" for count in (MANY_FILES, FEW_FILES))
            readers = (Reader(block, DEPTHS[block], tree) for tree in trees)
            yield compare(f"{MANY_FILES:,} files", f"{FEW_FILES:,} files", *readers)
        peak = peak_resident_bytes(node.process.pid)
        index = node.status()["memory"]["index_bytes"]
    bound = SMALL_MEMORY_BYTES + index + OVERHEAD_BYTES
    name = "Peak RSS over the scaling runs"
    yield Line(name, "its bound", "MiB", [peak / MIB], [bound / MIB], "≤", 1)
