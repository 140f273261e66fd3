"""Many misses at once: what they cost the origin, and what they cost hits when they hang."""

import os
import resource
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..reliability.wire import Connection, read_frame
from . import hdfs
from .bench import GIB, KIB, MIB, Bench, size_name
from .figures import Line, Run, interleave
from .java_rows import empty_node
from .node import Node, Reader, serve
from .system import peak_resident_bytes, settled

STREAMS = 1, 10, 100, 1000
STREAMED_BYTES = 4000 * MIB
WAITING_REQUESTS = 1000
STALLED_CLIENTS = 256
HOT_BYTES = 256 * MIB
# As the manual has it, beside --memory and the index.
OVERHEAD_BYTES = 100 * MIB


def _sparse(path: Path, length: int) -> None:
    with path.open("wb") as file:
        file.truncate(length)


def _port(node: Node) -> int:
    return int(node.address.rpartition(":")[2])


def streams_row(bench: Bench) -> Iterator[Line]:
    """The streams take turns, each with its next read."""
    with (
        TemporaryDirectory(dir=bench.work) as origin,
        TemporaryDirectory(dir=bench.work) as cache,
        serve(bench, GIB, origin=origin, cache=f"{cache}:{4 * GIB}") as node,
        closing(Connection(_port(node))) as client,
    ):

        def fetched_bytes() -> int:
            return int(node.status()["origin_bytes"])

        def fetched_for(name: str, count: int, length: int, block: int) -> int:
            paths = [f"/{name}-{count}-{number}" for number in range(count)]
            for path in paths:
                _sparse(Path(origin + path), length)
            before, handles = fetched_bytes(), [client.open(path) for path in paths]
            for offset in range(0, length, block):
                for handle in handles:
                    client.ask([read_frame(handle, [(offset, block)])])
            return settled("the server", fetched_bytes) - before

        fetched_for("filler", 1, 5 * GIB, MIB)
        for block in MIB, 256 * KIB:
            for count in STREAMS:
                fetched = fetched_for(str(block), count, STREAMED_BYTES // count, block)
                streams = "one stream" if count == 1 else f"{count} streams"
                name = f"Fetched for {streams}, {size_name(block)} reads"
                sides = [fetched / 1e6], [STREAMED_BYTES / 1e6]
                yield Line(name, "what they read", "MB", *sides, "≤", 1.02)


def stalled_row(bench: Bench) -> Iterator[Line]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    cluster = int((hdfs.folder(bench) / "pid").read_text())
    with (
        TemporaryDirectory(dir=bench.work) as local,
        empty_node(bench, "--origin", local, "--origin-deadline", "60s") as node,
    ):
        _sparse(Path(local, "hot"), HOT_BYTES)
        hot = f"file://{Path(local).resolve()}/hot"
        node.tell("warm", hot)
        readers = [Reader(block, 1, hot, connections=1) for block in (4 * KIB, MIB)]

        def hits() -> list[Run]:
            return [node.read(reader, source="memory") for reader in readers]

        def beside_stalls() -> list[Run]:
            with ExitStack() as stack:
                # Last of all, or the misses would be fetched, and be hits in the next round.
                stack.callback(os.kill, cluster, signal.SIGCONT)
                connect = partial(_open, stack, node)
                waiting = [connect("/big") for _ in range(WAITING_REQUESTS // 4)]
                os.kill(cluster, signal.SIGSTOP)
                for number, (client, handle) in enumerate(waiting * 4):
                    cold = read_frame(handle, [(number * 4 * MIB, 4 * MIB)])
                    client.socket.sendall(cold)
                for client, handle in [connect(hot) for _ in range(STALLED_CLIENTS)]:
                    client.socket.sendall(read_frame(handle, [(0, HOT_BYTES)]))
                # The kernel first takes what fits into their sockets.
                time.sleep(1)
                return hits()

        busy, idle = interleave(bench, beside_stalls, hits)
        for at, reader in enumerate(readers):
            during, before = ([runs[at].p99_us for runs in it] for it in (busy, idle))
            name = f"{size_name(reader.block)} p99 beside stalls"
            yield Line(name, "idle", "µs", during, before, "≤", 3)
        peak = peak_resident_bytes(node.process.pid)
        bound = GIB + node.status()["memory"]["index_bytes"] + OVERHEAD_BYTES
    yield Line("Memory then", "its bound", "MB", [peak / 1e6], [bound / 1e6], "≤", 1)


def _open(stack: ExitStack, node: Node, path: str) -> tuple[Connection, bytes]:
    client = stack.enter_context(closing(Connection(_port(node))))
    return client, client.open(path)
