"""`ringcache serve`, and `ringcache bench server` against it."""

import http.client
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from .bench import CORES, GIB, MIB, SECONDS, Bench, Failure
from .figures import Run
from .local import load_flags, ringcache_run
from .system import (
    Command,
    Process,
    device_bytes,
    finish,
    free_ports,
    output,
    running,
    settled,
    wait_for,
)

# So small beside the data that nearly every read goes to the disk.
SMALL_MEMORY_BYTES = 128 * MIB
CACHE_BYTES = 10 * GIB


@dataclass(frozen=True)
class Reader:
    block: int
    depth: int
    path: str = "/big"
    connections: int = len(CORES)
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Node:
    bench: Bench
    process: Process
    address: str
    http_port: int

    def command(self, *words: object) -> Command:
        return [self.bench.binary, *words, "--server", self.address]

    def tell(self, *words: object) -> None:
        output(self.command(*words))

    def status(self) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=10)
        try:
            connection.request("GET", "/", headers={"Accept": "application/json"})
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def written_bytes(self) -> int:
        return int(self.status()["disk_written_bytes"])

    def wait_until_writes_stop(self) -> None:
        settled("the server", self.written_bytes)

    def read_together(
        self, *readers: Reader, source: str = "disk", seconds: float = SECONDS
    ) -> list[Run]:
        """Only bytes from `source` count as served, and they must be nearly all."""
        before = device_bytes(self.process.pid)
        with ExitStack() as stack:
            commands = [self._bench_command(reader, seconds) for reader in readers]
            clients = [stack.enter_context(running(each)) for each in commands]
            reports = [json.loads(finish(client)) for client in clients]
        device = device_bytes(self.process.pid) - before
        total = sum(report["read_bytes"][source] for report in reports)
        runs = []
        for report in reports:
            served = require_source(source, report["read_bytes"])
            run = ringcache_run(report, served, device * served // total)
            prove = run.from_disk if source == "disk" else run.from_memory
            runs.append(prove("the server"))
        return runs

    def read(self, reader: Reader, source: str = "disk") -> Run:
        return self.read_together(reader, source=source)[0]

    def warm_up(self, reader: Reader) -> None:
        """A new server has yet to touch its arena and to cache its checksums."""
        output(self._bench_command(reader, 0.5))

    def _bench_command(self, reader: Reader, seconds: float) -> Command:
        return self.command(
            *("bench", "server", "--path", reader.path),
            *load_flags(reader.block, reader.depth, seconds),
            *("--connections", reader.connections),
            *("--threads", min(reader.connections, len(CORES))),
            *reader.flags,
        )

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise Failure(f"the server ended: see {self.bench.work / 'ringcache.log'}")
        try:
            return bool(self.status())
        except ConnectionError:
            return False


def require_source(source: str, by_source: Mapping[str, int]) -> int:
    served = by_source[source]
    if not served or served < 0.9 * sum(by_source.values()):
        raise Failure(f"not from {source}: the server's bytes came from {by_source}")
    return served


@contextmanager
def serve(
    bench: Bench,
    memory: int = SMALL_MEMORY_BYTES,
    cores: list[int] = CORES,
    origin: str | None = None,
    cache: str = f"cache:{CACHE_BYTES}",
    env: Mapping[str, str] | None = None,
    flags: Command = (),
) -> Iterator[Node]:
    port, http_port = free_ports(2)
    address = f"127.0.0.1:{port}"
    command = [
        *("taskset", "--cpu-list", ",".join(map(str, cores)), bench.binary, "serve"),
        *("--origin", origin or bench.origin, "--cache", bench.work / cache),
        *("--memory", memory, "--listen", address, "--http", f"127.0.0.1:{http_port}"),
        # The load runs elsewhere, and the other servers are pinned too.
        *("--pin", "always"),
        *flags,
    ]
    with (
        (bench.work / "ringcache.log").open("a") as log,
        running(command, env, stdout=log, stderr=log) as process,
    ):
        node = Node(bench, process, address, http_port)
        wait_for("the server", node.is_ready)
        yield node
