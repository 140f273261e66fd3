"""A stand-in NameNode that serves a ready-made edit log faster than a real one can."""

import socketserver
import struct
from collections.abc import Callable

EDITS_A_REPLY = 1000
FIRST_TXID = 2
UNLINK = 5


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def integer(tag: int, number: int) -> bytes:
    return bytes([tag << 3]) + varint(number % 2**64)


def delimited(body: bytes) -> bytes:
    return varint(len(body)) + body


def nested(tag: int, body: bytes) -> bytes:
    return bytes([tag << 3 | 2]) + delimited(body)


def deletion(path: str) -> bytes:
    contents = nested(1, path.encode()) + integer(2, 1_700_000_000_000)
    return nested(2, integer(1, UNLINK) + nested(2, contents))


def make_log(events: list[bytes]) -> list[bytes]:
    """One transaction for each event."""
    return [
        nested(5, integer(1, FIRST_TXID + index) + event)
        for index, event in enumerate(events)
    ]


def serve(log: list[bytes], head: Callable[[], int]) -> socketserver.TCPServer:
    def answer(call: bytes) -> bytes:
        _, is_read, request = call.partition(b"getEditsFromTxid")
        if not is_read:
            return integer(1, head())
        # After the protocol's name: its version, the request's length and a tag.
        digits = request.partition(b"ClientProtocol")[2][4:]
        first = sum((byte & 127) << 7 * place for place, byte in enumerate(digits))
        synced = head()
        last = min(first + EDITS_A_REPLY - 1, synced)
        edits = b"".join(log[first - FIRST_TXID : last + 1 - FIRST_TXID])
        span = (first, last) if edits else (-1, -1)
        txids = integer(2, span[0]) + integer(3, span[1]) + integer(4, synced)
        return nested(1, txids + edits)

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.rfile.read(7)
            call_id = -1
            while length := self.rfile.read(4):
                call = self.rfile.read(struct.unpack(">I", length)[0])
                # The first frame only names the user.
                if call_id >= 0:
                    header = integer(1, call_id) + integer(2, 0)
                    reply = delimited(header) + delimited(answer(call))
                    self.wfile.write(struct.pack(">I", len(reply)) + reply)
                call_id += 1

    return socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
