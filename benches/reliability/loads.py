"""Ways to make a server hold memory. Each leaves its sockets open until `held` is closed."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from node import MIB, Node
from wire import (
    CLOSE,
    DATA_HEAD_BYTES,
    HEADER,
    Connection,
    frame,
    open_frame,
    read_frame,
)

LARGE_BYTES = 1024 * MIB
TINY_FILES = 100_000
BATCH = 128
SECONDS = 4


def tiny_path(number: int) -> str:
    """Nearly 256 bytes, the longest that counts as one handle."""
    return f"/{'t' * 150}/day={number // 100}/part-{number:070}"


def make_origin(origin: Path) -> None:
    for number in range(TINY_FILES):
        path = origin / tiny_path(number)[1:]
        if number % 100 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(str(number))
    with (origin / "large").open("wb") as large:
        large.truncate(LARGE_BYTES)


@dataclass
class Loads:
    node: Node
    held: ExitStack
    hdfs_files: list[str]
    memory_mib: int

    def connect(self) -> Connection:
        return self.held.enter_context(closing(Connection(self.node.port)))

    def scan(self) -> None:
        """Fills the memory tier."""
        connection = self.connect()
        handle = connection.open("/large")
        for start in range(0, LARGE_BYTES, 4 * MIB):
            for _ in range(2):
                connection.ask([read_frame(handle, [(start, 4 * MIB)])])

    def tiny_files(self) -> None:
        connection = self.connect()
        for first in range(0, TINY_FILES, BATCH):
            numbers = range(first, min(first + BATCH, TINY_FILES))
            opened = connection.ask(
                [open_frame(tiny_path(number)) for number in numbers]
            )
            for _ in range(2):
                connection.ask([read_frame(reply[:8], [(0, 4096)]) for reply in opened])
            connection.ask([frame(CLOSE, reply[:8]) for reply in opened])

    def handles(self) -> None:
        """All that the server takes, less 4,096, each of another file and user."""
        half = (min(max(128 * self.memory_mib, 20_480), 32_768) - 4096) // 2
        for first in (0, half):
            connection = self.connect()
            for start in range(first, first + half, BATCH):
                numbers = range(start, start + BATCH)
                connection.ask(
                    [open_frame(tiny_path(it), f"user-{it}") for it in numbers]
                )

    def connections(self) -> None:
        """All that the other loads leave, idle after a read of 1,024 ranges."""
        ranges = [(start * 64, 1) for start in range(1024)]
        reply_bytes = len(ranges) * (HEADER.size + DATA_HEAD_BYTES + 1) + HEADER.size
        for _ in range(min(max(8 * self.memory_mib, 1024), 4096) - 1000):
            connection = self.connect()
            connection.socket.sendall(read_frame(connection.open("/large"), ranges))
            connection.take(reply_bytes)

    def deep_pipelines(self) -> None:
        """64 connections, with 256 whole-file or 4,096-range reads each."""
        self.pipelines(["/large"] * 64, huge_or_vectored, reading=True)

    def stalled_readers(self) -> None:
        """The same from 900 connections, which read nothing."""
        self.pipelines(["/large"] * 900, huge_or_vectored, reading=False)

    def cold_hdfs(self) -> None:
        """Replicated and erasure-coded files, all at once."""
        with closing(Connection(self.node.port)) as connection:
            connection.purge(self.hdfs_files[0].rpartition("/")[0])
        self.pipelines(
            self.hdfs_files * 4, lambda number: [(number % 5 * MIB, 1 << 40)], True
        )

    def http_flood(self) -> None:
        """8,000 connections, with half a large head or with requests whose answers they ignore."""
        for number in range(8000):
            client = socket.create_connection(
                ("127.0.0.1", self.node.http_port), timeout=120
            )
            self.held.enter_context(client)
            request = b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            with suppress(ConnectionError):
                client.sendall(
                    request + b"X: " + b"x" * 30_000
                    if number % 8
                    else request + b"\r\n"
                )

    def pipelines(
        self,
        paths: list[str],
        ranges: Callable[[int], list[tuple[int, int]]],
        reading: bool,
    ) -> None:
        events = selectors.EVENT_WRITE | (selectors.EVENT_READ if reading else 0)
        selector, sink = (
            self.held.enter_context(selectors.DefaultSelector()),
            bytearray(MIB),
        )
        for number, path in enumerate(paths):
            connection = self.connect()
            request = read_frame(connection.open(path), ranges(number))
            connection.socket.setblocking(False)
            selector.register(
                connection.socket, events, Pipeline(connection.socket, request)
            )
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            for key, ready in selector.select(0.1):
                pipeline: Pipeline = key.data
                try:
                    ended = (
                        ready & selectors.EVENT_READ
                        and not pipeline.socket.recv_into(sink)
                    )
                    if ready & selectors.EVENT_WRITE and not pipeline.send_more():
                        ended = not reading
                        selector.modify(key.fileobj, selectors.EVENT_READ, pipeline)
                except ConnectionError:
                    ended = True
                if ended:
                    selector.unregister(key.fileobj)


def huge_or_vectored(number: int) -> list[tuple[int, int]]:
    start = number * 7 * MIB % (LARGE_BYTES // 2)
    return (
        [(start + it * 8192, 100) for it in range(4096)]
        if number % 2
        else [(start, 1 << 40)]
    )


@dataclass
class Pipeline:
    socket: socket.socket
    request: bytes
    sent: int = 0

    def send_more(self) -> bool:
        """False once the request has gone 256 times."""
        self.sent += self.socket.send(self.request[self.sent % len(self.request) :])
        return self.sent < 256 * len(self.request)
