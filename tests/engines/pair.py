"""The checks of one engine on one table."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from query_engines import Engine, QueryError, Rows, Spark
from services import SERVED, Server, limited_link, wait_for
from tables import Table, expect

# The payloads alone are 380 KB at their best compression, and the link's burst is 128 KiB.
KILL_AFTER_BYTES = 200_000
KILL_LINK_MBIT = 1


def check_limit(plain: Engine, writer: Spark, table: Table) -> None:
    """The manual may narrow a cell only where the engine fails without the cache too."""
    table.load(writer)
    getattr(table, table.changes[0])(writer)
    try:
        answer = table.answer(plain)
    except QueryError as error:
        expect("NOT_SUPPORTED" in str(error), f"it failed otherwise: {error}")
    else:
        expect(answer != table.expected(), "the engine does not have that limit")


@dataclass
class Pair:
    plain: Engine
    cached: Engine
    writer: Spark
    server: Server
    table: Table

    def check(self) -> None:
        self.table.load(self.writer)
        answer = self.compare("load")
        for change in self.table.changes:
            answer = self.read_during(change, answer)
        self.kill_in_mid_query(answer)
        if isinstance(self.cached, Spark):
            change = self.table.changes[0]
            getattr(self.table, change)(self.cached)
            self.compare(f"{change} through the jar")

    def read(self, engine: Engine) -> tuple[Rows, int]:
        """The answer, and the bytes that it took off the origin, by the origin's count."""

        def count() -> int:
            time.sleep(0.3)  # It counts a read once that has ended.
            return self.table.origin.bytes_served()

        before = count()
        return self.table.answer(engine), count() - before

    def compare(self, change: str) -> Rows:
        """Reads without the cache, and then twice through it."""
        table, after = self.table, f"after the {change}"
        answer, taken = self.read(self.plain)
        expect(taken, f"{after}, the origin counted nothing even without the cache")
        # A read-optimized view leaves out what is not compacted yet.
        if not ("read-optimized" in table.notes and change == "upsert"):
            expected = table.expected()
            expect(answer == expected, f"{after}, no cache: {answer}, not {expected}")
        first = table.answer(self.cached)
        served = self.server.metric(SERVED)
        second, taken = self.read(self.cached)
        expect(first == second == answer, f"{after}: {first}, {second}, not {answer}")
        expect(not taken, f"{after}, a second read took {taken} bytes off the origin")
        expect(self.server.metric(SERVED) > served, f"{after}, the node served nothing")
        return answer

    def read_during(self, change: str, before: Rows) -> Rows:
        """Every answer must be that from before the change or that from after it."""
        # Without snapshots, the partition that changes has no right answer meanwhile.
        first_part = 0 if self.table.has_snapshots else 1
        seen: list[Rows] = []
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(getattr(self.table, change), self.writer)
            while not (seen and writing.done()):
                began = time.monotonic()
                seen.append(self.table.answer(self.cached, f"part >= {first_part}"))
                # Leaves the writer most of a small machine.
                wait([writing], timeout=2 * (time.monotonic() - began))
            writing.result()
        after = self.compare(change)
        right = (before[first_part:], after[first_part:])
        for answer in seen:
            expect(answer in right, f"during the {change}: {answer}, not in {right}")
        return after

    def kill_in_mid_query(self, answer: Rows) -> None:
        """A cold read over a slow link, so that the node dies owing the engine bytes."""
        self.server.ask("purge", self.table.location)
        with ThreadPoolExecutor(1) as pool:
            with limited_link(self.table.origin.data_ports, KILL_LINK_MBIT) as carried:
                query = pool.submit(self.table.answer, self.cached)
                wait_for(
                    "the query to be under way",
                    lambda: query.done() or carried() > KILL_AFTER_BYTES,
                    pause=0.05,
                )
                was_running = not query.done()
                self.server.kill()
            try:
                rows = query.result()
            finally:
                self.server.start()
        expect(was_running, "the query ended before the kill")
        expect(rows == answer, f"with the node killed: {rows}, not {answer}")
        self.server.wait_for_fallbacks()
        self.compare("restart")
