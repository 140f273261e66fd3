"""One engine with the cache beside the same engine without it."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product

from query_engines import Engine, Rows
from services import FALLBACKS, SERVED, Hdfs, Server, limited_link, wait_for
from workload import FORMATS, QUERIES, sql

MIN_BYTES_SAVED = 0.95
MAX_SCAN_TIME_RATIO = 1 / 3
MIN_WAITING = 0.75
# Just above that, since a slower link would make any cache look good.
AIMED_WAITING = 0.8
WARM_UP_PAIRS = 4


@dataclass
class Comparison:
    name: str
    plain: Engine
    cached: Engine
    hdfs: Hdfs
    server: Server
    misses: list[str] = field(default_factory=list)
    answers: dict[str, Rows] = field(default_factory=dict)

    def expect(self, condition: bool, otherwise: str) -> None:
        if not condition:
            self.misses.append(f"{self.name}: {otherwise}")

    def run(self, engine: Engine, query: str, file_format: str) -> float:
        """Every answer must equal the first, which came without the cache."""
        began = time.monotonic()
        rows = engine.query(sql(query, file_format))
        seconds = time.monotonic() - began
        same = bool(rows) and rows == self.answers.setdefault(query, rows)
        self.expect(same, f"{query} on {file_format} answered {rows}")
        return seconds

    def bytes_off_data_node(self, engine: Engine, file_format: str) -> int:
        before = self.hdfs.bytes_served()
        for query in QUERIES:
            self.run(engine, query, file_format)
        time.sleep(1)  # Lets the DataNode count its last reads.
        return self.hdfs.bytes_served() - before

    def compare_bytes(self) -> None:
        print(
            f"\n| {self.name}: MB off the DataNode | No cache | Cold | Warm | Saved |"
        )
        print("|---|---|---|---|---|")
        for file_format in FORMATS:
            plain, cold, warm = (
                self.bytes_off_data_node(engine, file_format)
                for engine in (self.plain, self.cached, self.cached)
            )
            saved = 1 - warm / plain
            sizes = " | ".join(f"{size / 1e6:.1f}" for size in (plain, cold, warm))
            print(f"| {file_format} | {sizes} | {saved:.1%} |")
            self.expect(saved >= MIN_BYTES_SAVED, f"{file_format} saved {saved:.1%}")

    def kill_in_mid_query(self, file_format: str) -> None:
        served, fetched = self.server.metric(SERVED), self.hdfs.bytes_served()
        with ThreadPoolExecutor() as pool:
            query = pool.submit(self.run, self.cached, "scan", file_format)
            wait_for(
                "the query to be under way",
                lambda: query.done() or self.server.metric(SERVED) > served + 1e6,
                pause=0.005,
            )
            self.server.kill()
            query.result()
        time.sleep(1)
        fetched = self.hdfs.bytes_served() - fetched
        self.expect(fetched > 0, f"the {file_format} scan ended before the kill")
        self.server.start()
        if fetched:
            self.server.wait_for_fallbacks()
        print(
            f"\n{self.name}, {file_format}: after kill -9 in mid-scan, {fetched / 1e6:.1f} MB"
            f" came from HDFS and {self.server.metric(FALLBACKS)} fallbacks were reported."
        )

    def warm_up(self) -> None:
        """Fills the cache, and gives both JVMs' compilers their turn."""
        for _, file_format in product(range(WARM_UP_PAIRS), FORMATS):
            self.median_pair(file_format, 1)

    def median_pair(self, file_format: str, pairs: int) -> list[float]:
        times = [
            [
                self.run(engine, "scan", file_format)
                for engine in (self.plain, self.cached)
            ]
            for _ in range(pairs)
        ]
        return [statistics.median(side) for side in zip(*times, strict=True)]

    def compare_times(self, pairs: int, link_mbit: int | None) -> None:
        """A scan waits for the link as long as it takes less time without the limit."""
        unlimited, rates = {}, []
        for file_format in FORMATS:
            before = self.hdfs.bytes_served()
            unlimited[file_format] = self.median_pair(file_format, pairs)
            mbit = (self.hdfs.bytes_served() - before) / pairs * 8e-6
            rates.append(mbit * (1 - AIMED_WAITING) / unlimited[file_format][0])
        rate = link_mbit or max(1, int(min(rates)))
        print(
            f"\n| {self.name}: seconds for a scan | Link | No cache | Waiting | Warm | Ratio"
            " | Unlimited: no cache | Warm |"
        )
        print("|---" * 8 + "|")
        with limited_link(self.hdfs.data_ports, rate):
            for file_format, (free, free_warm) in unlimited.items():
                plain, warm = self.median_pair(file_format, pairs)
                waiting, ratio = 1 - free / plain, warm / plain
                print(
                    f"| {file_format} | {rate} Mbit/s | {plain:.2f} | {waiting:.0%}"
                    f" | {warm:.2f} | {ratio:.2f} | {free:.2f} | {free_warm:.2f} |"
                )
                miss = f"{file_format} waited only {waiting:.0%}: lower --link"
                self.expect(waiting >= MIN_WAITING, miss)
                miss = f"the warm {file_format} scan took {ratio:.2f} of the time"
                self.expect(ratio <= MAX_SCAN_TIME_RATIO, miss)
