"""Results as JSON in the work folder, and as a table and a chart in the manual."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .bench import Failure
from .chart import chart
from .figures import Line

CHART = "performance.svg"


@dataclass
class Result:
    row: str
    lines: list[Line]
    # Why the row has no figures, or not all of them.
    problem: str | None = None

    def save(self, work: Path) -> None:
        (work / "results").mkdir(exist_ok=True)
        path = work / "results" / f"{self.row}.json"
        path.write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(work: Path, row: str) -> "Result":
        path = work / "results" / f"{row}.json"
        if not path.exists():
            return Result(row, [], "not run")
        saved = json.loads(path.read_text())
        return Result(row, [Line(**line) for line in saved["lines"]], saved["problem"])


def table(results: Iterable[Result], targets: bool = False) -> str:
    head = ["Measure", "Against", "ringcache", "Other", "Ratio (range)"]
    head += ["Target", "Met"] if targets else []
    rows = [head, ["---"] * len(head)]
    for result in results:
        rows += map(_cells, result.lines)
        if result.problem:
            problem = result.problem.replace("|", r"\|")
            rows.append([f"`{result.row}`", problem, "", "", "", "", "**No**"])
    return "".join(f"| {' | '.join(row[: len(head)])} |\n" for row in rows)


def _cells(line: Line) -> list[str]:
    ratio = _number(line.ratio)
    if len(line.ratios) > 1:
        ratio += f" ({_number(min(line.ratios))}–{_number(max(line.ratios))})"
    verdict = ["", ""]
    if line.target:
        met = "Yes" if line.met else "**No**"
        verdict = [f"{line.relation} {line.target:g}", met]
    against = f"{line.against} ({line.note})" if line.note else line.against
    sides = (f"{_number(median(it))} {line.unit}" for it in (line.ours, line.theirs))
    return [line.measure, against, *sides, ratio, *verdict]


def _number(value: float) -> str:
    decimals = sum(value < limit for limit in (100, 10, 0.2))
    return f"{value:,.{decimals}f}"


def publish(results: list[Result], page: Path) -> None:
    lines = [line for result in results for line in result.lines]
    if not lines:
        raise Failure("there are no results yet: use the step `run` first")
    picture = f"![How many times better ringcache is on each measure]({CHART})\n"
    text = page.read_text()
    for mark, content in ("table", table(results)), ("chart", picture):
        begin, end = f"<!-- peers {mark} -->\n", f"<!-- end of peers {mark} -->"
        found = re.search(f"{begin}(.*?){end}", text, re.DOTALL)
        if not found:
            raise Failure(f"{page} lacks {begin.strip()} or {end}")
        text = f"{text[: found.start(1)]}\n{content}\n{text[found.end(1) :]}"
    page.with_name(CHART).write_text(chart(lines))
    page.write_text(text)
