"""Events a second that `ringcache tail` filters against 100,000 watched prefixes."""

import argparse
import multiprocessing
import random
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.reliability.wire import Connection, frame, text
from benches.tailer import name_node
from benches.tailer.processes import RELEASE, running

WATCH, POLL = 16, 17
PREFIXES = 100_000
EVENTS = 1_000_000
START = name_node.FIRST_TXID - 1


def partition(number: int) -> str:
    """Those under PREFIXES are watched, and each table has as many that are not."""
    return f"/warehouse/db{number % 10}.db/table{number % 1000}/day={number // 1000}"


def register(port: int, numbers: range) -> Connection:
    connection = Connection(port)
    for first in range(0, len(numbers), 1000):
        prefixes = [text(partition(number)) for number in numbers[first:][:1000]]
        count = struct.pack("<I", len(prefixes))
        connection.ask([frame(WATCH, text("") + count + b"".join(prefixes))])
    return connection


def count_events(connection: Connection) -> int:
    position, events = START, 0
    while position < START + EVENTS:
        reply = connection.ask([frame(POLL, struct.pack("<QQ", position, 0))])[0]
        position, is_proven = struct.unpack_from("<Q?", reply)
        offset = 17 if is_proven else 9
        is_resync, name_bytes = struct.unpack_from("<?I", reply, offset)
        assert not is_resync
        events += struct.unpack_from("<I", reply, offset + 5 + name_bytes)[0]
    connection.close()
    return events


def measure(binary: Path, log: list[bytes], watchers: int, expected: int) -> float:
    forking = multiprocessing.get_context("fork")
    head = forking.Value("q", START)
    server = name_node.serve(log, lambda: head.value)
    source = forking.Process(target=server.serve_forever, daemon=True)
    source.start()
    origin = f"--origin=hdfs://127.0.0.1:{server.server_address[1]}"
    with running(binary, ["tail", origin]) as tailer:
        shares = [range(first, PREFIXES, watchers) for first in range(watchers)]
        connections = [register(tailer.port, share) for share in shares]
        began, used = time.monotonic(), tailer.cpu_seconds()
        head.value = START + EVENTS
        with ThreadPoolExecutor(watchers) as pool:
            assert sum(pool.map(count_events, connections)) == expected
        rate = EVENTS / (time.monotonic() - began)
        print(
            f"{watchers} watchers: {rate:,.0f} events/s, "
            f"{tailer.cpu_seconds() - used:.1f} CPU s, peak {tailer.peak_mib():.0f} MiB"
        )
    source.kill()
    return rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("watchers", type=int, nargs="*", default=[1, 100])
    args = parser.parse_args()
    deletions = [
        name_node.deletion(f"{partition(number)}/part-00000-c000.snappy.parquet")
        for number in range(2 * PREFIXES)
    ]
    numbers = random.Random(1).choices(range(2 * PREFIXES), k=EVENTS)
    log = name_node.make_log([deletions[number] for number in numbers])
    expected = sum(number < PREFIXES for number in numbers)
    rates = [measure(args.binary, log, count, expected) for count in args.watchers]
    return int(min(rates) < 50_000)


if __name__ == "__main__":
    sys.exit(main())
