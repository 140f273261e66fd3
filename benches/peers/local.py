"""The contenders that read the disk with no socket: fio, foyer and our engine."""

from typing import Any

from .bench import CORES, DATA_BYTES, DEPTHS, GIB, HUGE_PAGES, SECONDS, Bench
from .figures import Run
from .system import json_and_device_bytes

# Each entry size needs a volume. Less data can only help foyer, and saves 15 GB.
FOYER_BYTES = GIB


def fio_jobs(bench: Bench, *jobs: str) -> list[Run]:
    """Runs jobs side by side. Each is a string of fio's own options."""
    shared = (
        "--output-format=json --readonly --ioengine=io_uring --direct=1 --rw=randread"
        " --norandommap --randrepeat=0 --iomem_align=2M --fixedbufs --registerfiles"
        " --group_reporting --lat_percentiles=1 --time_based"
        f" --runtime={SECONDS * 1000:.0f}ms"
    )
    command = [
        "fio",
        *shared.split(),
        f"--filename={bench.big_file}".replace(":", r"\:"),
    ]
    for job in jobs:
        command += ["--name=job", "--new_group", *job.split()]
    printed, device = json_and_device_bytes(command, HUGE_PAGES)
    reads = [job["read"] for job in printed["jobs"]]
    total = sum(read["io_bytes"] for read in reads)
    return [
        Run(
            bytes=read["io_bytes"],
            seconds=read["runtime"] / 1e3,
            p50_us=read["lat_ns"]["percentile"]["50.000000"] / 1e3,
            p99_us=read["lat_ns"]["percentile"]["99.000000"] / 1e3,
            device_bytes=device * read["io_bytes"] // total,
        ).from_disk("fio")
        for read in reads
    ]


def fio(bench: Bench, block: int) -> Run:
    jobs = len(CORES)
    job = f"--bs={block} --numjobs={jobs} --iodepth={DEPTHS[block] // jobs}"
    return fio_jobs(bench, job)[0]


def foyer(bench: Bench, entry: int, block: int, seconds: float = SECONDS) -> Run:
    file = bench.work / f"foyer-{entry}"
    command = [
        bench.driver("foyer-load"),
        file,
        FOYER_BYTES,
        entry,
        block,
        DEPTHS[entry],
    ]
    printed, device = json_and_device_bytes([*command, seconds], HUGE_PAGES)
    return Run(**printed, device_bytes=device).from_disk("foyer")


def engine(bench: Bench, block: int, seconds: float = SECONDS) -> Run:
    command = [bench.binary, "bench", "engine", "--keep", "--dir", bench.work]
    command += ["--size", str(DATA_BYTES), *load_flags(block, DEPTHS[block], seconds)]
    printed, device = json_and_device_bytes(command)
    served = printed["ops"] * block
    return ringcache_run(printed, served, device).from_disk("the engine")


def load_flags(block: int, depth: int, seconds: float) -> list[str]:
    return f"--json --block {block} --depth {depth} --seconds {seconds}".split()


def ringcache_run(printed: Any, served: int, device: int) -> Run:
    gigabytes = printed["ops"] * printed["block_bytes"] / 1e9
    cpu_seconds = printed["cpu_seconds_per_gb"] * gigabytes
    latencies = printed["p50_us"], printed["p99_us"]
    return Run(served, printed["seconds"], cpu_seconds, *latencies, device)
