"""One run's figures, the proofs that they are real, and a line of the table."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, Self, TypeVar

from .bench import Bench, Failure

T = TypeVar("T")
Relation = Literal["≥", "≤"]


@dataclass(frozen=True)
class Run:
    """A figure that a program does not report is zero."""

    bytes: int
    seconds: float
    cpu_seconds: float = 0
    p50_us: float = 0
    p99_us: float = 0
    device_bytes: int = 0

    @property
    def mb_per_second(self) -> float:
        return self.bytes / self.seconds / 1e6

    @property
    def cpu_seconds_per_gb(self) -> float:
        return self.cpu_seconds / self.bytes * 1e9

    def from_disk(self, who: str) -> Self:
        if not self.bytes or self.device_bytes < 0.99 * self.bytes:
            raise Failure(f"not from the disk: {self._describe(who)}")
        return self

    def from_memory(self, who: str) -> Self:
        if not self.bytes or self.device_bytes > 0.01 * self.bytes:
            raise Failure(f"not from memory: {self._describe(who)}")
        return self

    def _describe(self, who: str) -> str:
        return f"{who} served {self.bytes} bytes and read {self.device_bytes} from disk"


def interleave(bench: Bench, *contenders: Callable[[], T]) -> list[list[T]]:
    """Each contender's runs. Every other round goes backwards, to cancel drift."""
    runs: list[list[T]] = [[] for _ in contenders]
    for round_number in range(bench.pairs):
        turns = list(zip(contenders, runs))
        for contender, its_runs in reversed(turns) if round_number % 2 else turns:
            its_runs.append(contender())
    return runs


@dataclass
class Line:
    measure: str
    against: str
    unit: str
    ours: list[float]
    theirs: list[float]
    relation: Relation
    # None for a comparison that is only reported.
    target: float | None
    note: str = ""
    # Device bytes over bytes served, in the least favourable run of each side.
    device_shares: list[float] = field(default_factory=list)
    # False if the load was lighter than the target demands.
    loaded_enough: bool = True

    @property
    def ratios(self) -> list[float]:
        return list(map(operator.truediv, self.ours, self.theirs))

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def met(self) -> bool:
        if not self.target or not self.loaded_enough:
            return False
        compare = operator.ge if self.relation == "≥" else operator.le
        return bool(compare(self.ratio, self.target))


def throughput(
    measure: str,
    against: str,
    ours: Sequence[Run],
    theirs: Sequence[Run],
    target: float | None,
) -> Line:
    sides = ours, theirs
    mine, other = ([run.mb_per_second for run in side] for side in sides)
    shares = [min(run.device_bytes / run.bytes for run in side) for side in sides]
    return Line(measure, against, "MB/s", mine, other, "≥", target, "", shares)
