"""Through the Hadoop API against a real HDFS: our jar, Alluxio's cache, and neither."""

import csv
import getpass
import lzma
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import hdfs, jvm
from .bench import DATA_BYTES, GIB, SECONDS, Bench, Failure
from .figures import Line, Run, interleave, throughput
from .jvm import JavaRun
from .node import SMALL_MEMORY_BYTES, Node, require_source, serve
from .system import drop_from_page_cache, output, settled

THREADS = 16
WARM_UP_ROUNDS = 3
TRACE_WARM_UP_ROUNDS = 8
# How each engine reads: Presto at a position, and Spark by seeking a stream.
TRACES = {"Presto": "positioned", "Spark": "seek"}


def _serve(
    bench: Bench, memory: int, cache: str, *flags: object
) -> AbstractContextManager[Node]:
    env = {"HADOOP_CONF_DIR": hdfs.script(bench, "conf")}
    if keytab := hdfs.kdc_file(bench, "ringcache.keytab"):
        env["KRB5_CONFIG"] = str(keytab.with_name("krb5.conf"))
        flags += "--keytab", keytab, "--allow-unauthenticated"
    origin = hdfs.script(bench, "uri")
    return serve(bench, memory, origin=origin, cache=cache, env=env, flags=flags)


def _disk_node(bench: Bench) -> AbstractContextManager[Node]:
    return _serve(bench, SMALL_MEMORY_BYTES, f"hdfs-cache:{DATA_BYTES // 4 * 5}")


@contextmanager
def empty_node(bench: Bench, *flags: object) -> Iterator[Node]:
    with (
        TemporaryDirectory(dir=bench.work) as cache,
        _serve(bench, GIB, f"{cache}:{2 * GIB}", *flags) as node,
    ):
        yield node


@contextmanager
def served_from(node: Node, source: str) -> Iterator[dict[str, int]]:
    """Checks where the server's bytes came from. Its counts are there on leaving."""
    before = node.status()["read_bytes"]
    counts: dict[str, int] = {}
    yield counts
    after = node.status()["read_bytes"]
    counts.update({key: after[key] - before[key] for key in after})
    require_source(source, counts)


@contextmanager
def _without_hdfs(bench: Bench) -> Iterator[None]:
    # A DataNode counts a read as it ends, which may be just after its reader has gone.
    before = settled("the DataNode", partial(hdfs.bytes_served, bench))
    yield
    if served := hdfs.bytes_served(bench) - before:
        raise Failure(f"a warm cache let {served} bytes be read from HDFS")


def require_same_bytes(*sides: list[JavaRun]) -> None:
    if len({(run.bytes, run.digest) for side in sides for run in side}) != 1:
        raise Failure("the sides read different bytes")


def warm_disk_caches(bench: Bench) -> None:
    with _disk_node(bench) as node:
        node.tell("warm", "/big")
    # Its pages are kept by the cluster's address, which changes at each start.
    shutil.rmtree(bench.work / "alluxio", ignore_errors=True)
    with jvm.alluxio(bench, bench.work / "alluxio", "0") as peer:
        peer.ask("scan", "/big", DATA_BYTES)


def disk_row(bench: Bench) -> Iterator[Line]:
    request = "shuffled", "/big", THREADS, SECONDS
    pages = [path for path in (bench.work / "alluxio").rglob("*") if path.is_file()]
    with (
        _disk_node(bench) as node,
        jvm.through(node) as client,
        jvm.alluxio(bench, bench.work / "alluxio", "0") as peer,
    ):

        def ringcache() -> Run:
            with _without_hdfs(bench), served_from(node, "disk") as counts:
                run = client.ask(*request, reader=node.process)
            served = min(run.bytes, counts["disk"])
            proven = Run(served, run.seconds, device_bytes=run.device_bytes)
            return proven.from_disk("the server")

        def alluxio() -> Run:
            # No page is read twice in a run, so this keeps the page cache out of it.
            drop_from_page_cache(pages)
            with _without_hdfs(bench):
                return peer.ask(*request).from_disk("Alluxio")

        for _ in range(WARM_UP_ROUNDS):
            client.ask(*request)
            peer.ask(*request)
        ours, theirs = interleave(bench, ringcache, alluxio)
    drop_from_page_cache(pages)
    name = f"Java from disk, {THREADS} threads, 1 MiB"
    yield throughput(name, "Alluxio", ours, theirs, 2)


def _unpack_trace(bench: Bench, engine: str) -> Path:
    assert bench.traces
    plain = bench.work / f"{engine.lower()}-tpch.csv"
    plain.write_bytes(lzma.decompress((bench.traces / f"{plain.name}.xz").read_bytes()))
    return plain


def _trace_files(bench: Bench) -> dict[str, int]:
    lengths = {}
    for engine in TRACES:
        with _unpack_trace(bench, engine).open(newline="") as trace:
            for read in csv.DictReader(trace):
                lengths[f"/traces/{read['file']}"] = int(read["file_length"])
    return lengths


def write_trace_files(bench: Bench) -> None:
    with jvm.plain(bench) as direct:
        for path, length in _trace_files(bench).items():
            direct.ask("put", path, length, bench.big_file)


def traces_row(bench: Bench) -> Iterator[Line]:
    yield from _traces(bench, "replay", "", 0.8)


def arena_row(bench: Bench) -> Iterator[Line]:
    yield from _traces(bench, "replay", ", arena mapped", 0.55, "--share-arena")


def splits_row(bench: Bench) -> Iterator[Line]:
    yield from _traces(bench, "splits", ", an open for each split", None)


def secured_row(bench: Bench) -> Iterator[Line]:
    with TemporaryDirectory(dir=bench.work) as folder:
        credentials, token = Path(folder, "credentials.toml"), Path(folder, "token")
        issue = [bench.binary, "token", getpass.getuser(), "--credentials", credentials]
        token.write_text(output(issue))
        name = ", a user's token"
        yield from _traces(
            bench, "replay", name, None, "--credentials", credentials, token=token
        )


def _traces(
    bench: Bench,
    workload: str,
    variant: str,
    target: float | None,
    *flags: object,
    token: Path | None = None,
) -> Iterator[Line]:
    with (
        empty_node(bench, *flags) as node,
        TemporaryDirectory(dir=bench.work) as pages,
        jvm.plain(bench) as direct,
        jvm.through(node, token) as client,
        jvm.alluxio(bench, Path(pages), "8KB") as peer,
    ):

        def ringcache(*request: object) -> JavaRun:
            with _without_hdfs(bench), served_from(node, "memory"):
                return client.ask(*request, reader=node.process)

        def alluxio(*request: object) -> JavaRun:
            with _without_hdfs(bench):
                return peer.ask(*request).from_memory("Alluxio")

        for path, length in _trace_files(bench).items():
            client.ask("scan", path, length)
        for engine, style in TRACES.items():
            request = workload, _unpack_trace(bench, engine), "/traces", style
            for side in [client, peer, direct] * TRACE_WARM_UP_ROUNDS:
                side.ask(*request)
            sides = interleave(
                bench,
                partial(direct.ask, *request),
                partial(ringcache, *request),
                partial(alluxio, *request),
            )
            require_same_bytes(*sides)
            plain, ours, theirs = ([run.seconds for run in side] for side in sides)
            name = f"{engine} trace{variant}"
            if not variant:
                yield Line(name, "HDFS", "s", ours, plain, "≤", 0.5)
            yield Line(name, "Alluxio", "s", ours, theirs, "≤", target)
            if target:
                ours, theirs = (
                    [it.cpu_seconds_per_gb for it in side] for side in sides[1:]
                )
                yield Line(f"{name}, CPU", "Alluxio", "s/GB", ours, theirs, "≤", None)
