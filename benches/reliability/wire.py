"""As much of docs/internals/protocol.md as these benchmarks need, with no guard against misuse."""

import socket
import struct
from collections.abc import Iterable

HELLO, OPEN, READ, CLOSE, STATUS, PURGE = 1, 2, 3, 4, 7, 9
FAILURE, DATA = 130, 132
FROM_ORIGIN = 4
HEADER = struct.Struct("<IHHQ")
DATA_HEAD_BYTES = 17


def frame(kind: int, body: bytes = b"") -> bytes:
    return HEADER.pack(len(body), kind, 0, 1) + body


def text(value: str) -> bytes:
    return struct.pack("<I", len(value.encode())) + value.encode()


def open_frame(path: str, user: str = "reader") -> bytes:
    return frame(OPEN, text(user) + text(path) + bytes(5))


def read_frame(handle: bytes, ranges: Iterable[tuple[int, int]]) -> bytes:
    packed = [struct.pack("<QQ", offset, length) for offset, length in ranges]
    return frame(READ, handle + struct.pack("<I", len(packed)) + b"".join(packed))


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        versions = struct.pack("<HHQ", 1, 1, 0)
        self.ask([frame(HELLO, b"RINGCACH" + versions + text("bench") + text(""))])

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def receive(self) -> tuple[int, bytes]:
        length, kind, _, _ = HEADER.unpack(self.take(HEADER.size))
        body = self.take(length)
        if kind == FAILURE:
            raise RuntimeError(body[6:].decode())
        return kind, body

    def take(self, length: int) -> bytes:
        taken = self.input.read(length)
        if len(taken) < length:
            raise ConnectionError("the server closed the connection")
        return taken

    def ask(self, frames: list[bytes]) -> list[bytes]:
        """The bodies of the replies, in any order. File bytes are dropped."""
        self.socket.sendall(b"".join(frames))
        replies: list[bytes] = []
        while len(replies) < len(frames):
            kind, body = self.receive()
            if kind != DATA:
                replies.append(body)
        return replies

    def open(self, path: str) -> bytes:
        return self.ask([open_frame(path)])[0][:8]

    def purge(self, path: str) -> None:
        self.ask([frame(PURGE, text("reader") + text(path))])

    def read_in_page(
        self, handle: bytes, offset: int, length: int
    ) -> tuple[bytes, bool]:
        """The bytes, and whether they were a hit."""
        self.socket.sendall(read_frame(handle, [(offset, length)]))
        (_, data), _done = self.receive(), self.receive()
        return data[DATA_HEAD_BYTES:], data[DATA_HEAD_BYTES - 1] != FROM_ORIGIN
