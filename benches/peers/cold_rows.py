"""A first read, which fills the cache, beside the origin's own client."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import TypeVar

from . import hdfs, jvm
from .bench import GIB, MIB, ROOT, Bench, Failure
from .figures import Line, Run, interleave, throughput
from .java_rows import WARM_UP_ROUNDS, empty_node, require_same_bytes, served_from
from .node import Node, serve
from .system import Command, busy_seconds, output, running

AnyRun = TypeVar("AnyRun", bound=Run)
COLD_BYTES = GIB
DATA_NODE_DELAY_MS = 2
BUCKET_DELAY_MS = 20
# The DataNode calls itself this, and the relay listens there.
RELAY_HOST = "127.0.0.2"


def _with_cpu(run: Callable[[], AnyRun]) -> AnyRun:
    before = busy_seconds()
    return replace(run(), cpu_seconds=busy_seconds() - before)


def _compare(
    node: Node, ours: Callable[[], AnyRun], theirs: Callable[[], AnyRun]
) -> tuple[list[AnyRun], list[AnyRun], str]:
    """Both sides' runs, and how much of the file ours left on the disk."""
    kept = []

    def cold() -> AnyRun:
        with served_from(node, "origin") as counts:
            run = ours()
        if counts["origin"] < COLD_BYTES - MIB:
            raise Failure(f"not cold, or not through the server: {counts}")
        node.wait_until_writes_stop()
        return run

    def purged_and_cold() -> AnyRun:
        node.tell("purge", "/big")
        run = _with_cpu(cold)
        kept.append(node.status()["disks"][0]["used_bytes"] / COLD_BYTES)
        return run

    for _ in range(WARM_UP_ROUNDS):
        theirs()
        purged_and_cold()
    kept.clear()
    mine, other = interleave(node.bench, purged_and_cold, lambda: _with_cpu(theirs))
    return mine, other, f"{median(kept):.0%} kept"


def _lines(
    name: str, against: str, runs: tuple[list[AnyRun], list[AnyRun], str], target: float
) -> Iterator[Line]:
    ours, theirs, kept = runs
    yield throughput(f"{name} ({kept})", against, ours, theirs, target)
    mine, other = ([run.cpu_seconds_per_gb for run in it] for it in (ours, theirs))
    yield Line(f"{name}, all CPU", against, "s/GB", mine, other, "≤", None)


def _through_jar(bench: Bench, name: str, target: float) -> Iterator[Line]:
    request = "scan", "/big", COLD_BYTES
    with (
        empty_node(bench) as node,
        jvm.plain(bench) as direct,
        jvm.through(node) as client,
    ):
        runs = _compare(
            node, lambda: client.ask(*request), lambda: direct.ask(*request)
        )
    require_same_bytes(*runs[:2])
    yield from _lines(name, "HDFS", runs, target)


@contextmanager
def _own_cluster(bench: Bench, *options: str) -> Iterator[Bench]:
    own = replace(bench, cluster="hdfs-own")
    try:
        hdfs.script(own, "start", *options)
        with jvm.plain(own, {"dfs.client.use.datanode.hostname": "false"}) as direct:
            direct.ask("put", "/big", COLD_BYTES, bench.big_file)
        yield own
    finally:
        hdfs.stop(own)


@contextmanager
def _relay(listen: str, target: str, delay_ms: int) -> Iterator[str]:
    program = ROOT / "target/release/delay-relay"
    with running([program, listen, target, delay_ms]) as relay:
        assert relay.stdout
        yield relay.stdout.readline().strip()


def build_relay(_bench: Bench) -> None:
    build = "cargo build --release --locked -p ringcache-benches --bin delay-relay"
    output(build.split(), cwd=ROOT)


def loopback_row(bench: Bench) -> Iterator[Line]:
    with _own_cluster(bench) as own:
        yield from _through_jar(own, "Cold read", 0.8)


def kerberos_row(bench: Bench) -> Iterator[Line]:
    with _own_cluster(bench, "--kerberos") as own:
        yield from _through_jar(own, "Cold read, Kerberos", 0.8)


def delayed_row(bench: Bench) -> Iterator[Line]:
    by_name = "-D", "dfs.client.use.datanode.hostname=true"
    with _own_cluster(
        bench, *by_name, "-D", f"dfs.datanode.hostname={RELAY_HOST}"
    ) as own:
        address = hdfs.operate(own, "dataNodeOf", path="/big")
        listen = f"{RELAY_HOST}:{address.rpartition(':')[2]}"
        with _relay(listen, address, DATA_NODE_DELAY_MS):
            yield from _through_jar(own, f"Cold read, {DATA_NODE_DELAY_MS} ms away", 1)


@contextmanager
def _minio() -> Iterator[dict[str, str]]:
    """In memory, like the HDFS. It gives the AWS_ variables that reach it."""
    with TemporaryDirectory(dir="/dev/shm") as folder:
        script, env = ROOT / "scripts/minio", {"RINGCACHE_MINIO_DIR": f"{folder}/minio"}
        try:
            output([script, "start"], env)
            words = output([script, "env"], env).split()
            yield dict(word.split("=", 1) for word in words if "=" in word)
        finally:
            output([script, "stop"], env)


def _timed(command: Command) -> Run:
    began = time.monotonic()
    output(command, stdout=DEVNULL)
    return Run(COLD_BYTES, time.monotonic() - began)


def bucket_row(bench: Bench) -> Iterator[Line]:
    curl = "curl", "--silent", "--fail", "--noproxy", "*"
    with _minio() as env, TemporaryDirectory(dir=bench.work) as folder:
        direct, part = env["AWS_ENDPOINT_URL"], f"{folder}/part"
        with bench.big_file.open("rb") as source, open(part, "wb") as copy:
            copy.writelines(source.read(MIB) for _ in range(COLD_BYTES // MIB))
        output([*curl, "--upload-file", part, f"{direct}/tests/big"])
        target = direct.removeprefix("http://")
        with _relay("127.0.0.1:0", target, BUCKET_DELAY_MS) as far:
            env["AWS_ENDPOINT_URL"] = f"http://{far}"
            cache = f"{folder}/cache:{2 * GIB}"
            with serve(bench, GIB, origin="s3://tests", cache=cache, env=env) as node:
                runs = _compare(
                    node,
                    lambda: _timed(node.command("cat", "/big")),
                    lambda: _timed([*curl, f"http://{far}/tests/big"]),
                )
    name = f"Cold read, a bucket {BUCKET_DELAY_MS} ms away"
    yield from _lines(name, "one GET", runs, 1)
