"""Latency: one read at a time, alone, during a fill, and beside a scan."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from .bench import CORES, DEPTHS, KIB, MIB, Bench, Failure, size_name
from .figures import Line, Run, interleave, throughput
from .local import fio_jobs
from .node import Node, Reader, serve
from .system import load_into_page_cache, running, wait_for

SMALL = 4 * KIB
SCAN_DEPTH = 32
# Short enough that a fast fill outlasts it.
FILL_SECONDS = 1.0
MIN_FILL_MB_PER_SECOND = 500


def latency_row(bench: Bench) -> Iterator[Line]:
    core = CORES[0]
    reader = Reader(SMALL, 1, connections=1, flags=("--pin", str(core)))
    job = f"--bs={SMALL} --iodepth=1 --cpus_allowed={core}"
    with serve(bench, cores=[core]) as node:
        node.warm_up(Reader(SMALL, DEPTHS[SMALL]))
        ours, device = interleave(
            bench, lambda: node.read(reader), lambda: fio_jobs(bench, job)[0]
        )
    medians = [run.p50_us for run in ours]
    loops = [run.seconds * 1e6 / (run.bytes / SMALL) for run in device]
    note = f"fio's median read: {median(run.p50_us for run in device):.0f} µs"
    name = "One 4 KiB read, median"
    yield Line(name, "fio's whole loop", "µs", medians, loops, "≤", 2.25, note)


def fill_row(bench: Bench) -> Iterator[Line]:
    with serve(bench) as node:
        node.warm_up(Reader(SMALL, DEPTHS[SMALL]))
        for block in DEPTHS:
            reader = Reader(block, 1, connections=1)
            busy, idle = interleave(
                bench,
                partial(_read_during_fill, node, reader),
                partial(_read_and_count_writes, node, reader),
            )
            during, before = ([run.p99_us for run, _ in it] for it in (busy, idle))
            name = size_name(block)
            rates = [rate for _, rate in busy]
            line = Line(f"{name} p99 in a fill", "idle", "µs", during, before, "≤", 1.5)
            line.loaded_enough = median(rates) >= MIN_FILL_MB_PER_SECOND
            yield line
            floor = [float(MIN_FILL_MB_PER_SECOND)] * len(rates)
            yield Line(
                f"That fill, beside {name}", "its floor", "MB/s", rates, floor, "≥", 1
            )


def _read_and_count_writes(node: Node, reader: Reader) -> tuple[Run, float]:
    """The run, and the MB/s that the server wrote meanwhile."""
    began, before = time.monotonic(), node.written_bytes()
    (run,) = node.read_together(reader, seconds=FILL_SECONDS)
    written = node.written_bytes() - before
    return run, written / (time.monotonic() - began) / 1e6


def _read_during_fill(node: Node, reader: Reader) -> tuple[Run, float]:
    # A real origin is elsewhere, and takes nothing from the cache's disk.
    load_into_page_cache(node.bench.hot_file)
    node.tell("purge", "/hot")
    under_way = node.written_bytes() + 16 * MIB
    with running(node.command("warm", "/hot", "--user", "loader")) as fill:
        wait_for("the fill", lambda: node.written_bytes() > under_way)
        measured = _read_and_count_writes(node, reader)
        if fill.poll() is not None:
            raise Failure("the fill ended before the reads did: raise HOT_BYTES")
    node.wait_until_writes_stop()
    return measured


def isolation_row(bench: Bench) -> Iterator[Line]:
    reader = Reader(SMALL, 1, connections=1, flags=("--user", "dashboard"))
    scan = Reader(MIB, SCAN_DEPTH, flags=("--user", "scanner"))
    jobs = f"--bs={SMALL} --iodepth=1", f"--bs={MIB} --iodepth={SCAN_DEPTH}"
    with serve(bench) as node:
        node.warm_up(scan)
        device, ours, solo = interleave(
            bench,
            lambda: fio_jobs(bench, *jobs),
            lambda: node.read_together(reader, scan),
            lambda: node.read_together(scan),
        )
    mine, other = ([runs[0].p99_us for runs in side] for side in (ours, device))
    yield Line("4 KiB p99 beside a scan", "two fio jobs", "µs", mine, other, "≤", 0.25)
    shared, alone = ([runs[-1] for runs in side] for side in (ours, solo))
    yield throughput("That scan", "the scan alone", shared, alone, 0.7)
