"""Fails if the modules of a Rust crate import each other in a circle.

A name counts as imported from the file that defines it, whatever re-exports it passes through.
There may be no circle among files, nor among the folders and files that share a parent.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Module = tuple[str, ...]
Graph = dict[Module, dict[Module, str]]

NOT_CODE = re.compile(
    r"""//.*|r(#+)"[\s\S]*?"\1|'(?:\\.|[^'\\])'|"(?:\\[\s\S]|[^"\\])*\""""
)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{[\s\S]*?^\}", re.MULTILINE)
DECLARATION = re.compile(r"\bmod \w+;|(?<=pub)\(in [^)]*\)")
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([\w:{][^;]*);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def expand(tree: str) -> Iterator[tuple[str, Module]]:
    """Each name that a `use` brings in, with its path."""
    open_groups: list[Module] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = text.strip().partition(" as ")
        path = open_groups[-1] + tuple(filter(None, written.split("::")))
        if mark == "{":
            open_groups.append(path)
            continue
        if written:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if mark == "}":
            open_groups.pop()


class Crate:
    def __init__(self, sources: Path) -> None:
        self.names: dict[Module, dict[str, Module]] = defaultdict(dict)
        self.used: dict[Module, list[Module]] = {}
        for file in sorted(sources.rglob("*.rs")):
            parts = file.relative_to(sources).with_suffix("").parts
            if parts[0] != "bin" and parts[-1] != "tests":
                is_root = parts[-1] == "mod" or parts in [("lib",), ("main",)]
                self.read(parts[:-1] if is_root else parts, file.read_text())

    def read(self, module: Module, text: str) -> None:
        code = DECLARATION.sub("", UNIT_TESTS.sub("", NOT_CODE.sub("", text)))
        paths = [tuple(path.split("::")) for path in PATH.findall(USE.sub("", code))]
        words = set(re.findall(r"\w+", USE.sub("", code)))
        for is_public, tree in USE.findall(code):
            for name, path in expand(tree):
                self.names[module][name] = path
                if not is_public or name in words:
                    paths.append(path)
        self.used[module] = paths

    def definer(self, module: Module, path: Module) -> Module | None:
        """The file that defines what `path` means in `module`, or None outside the crate."""
        for index, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.used:
                module = (*module, name)
            elif (source := self.names[module].get(name)) and source[0] != name:
                return self.definer(module, source + path[index + 1 :])
            else:
                return module if index else None
        return module

    def graphs(self) -> Iterator[Graph]:
        files: Graph = defaultdict(dict)
        siblings: Graph = defaultdict(dict)
        for module, paths in self.used.items():
            for path in paths:
                other = self.definer(module, path)
                if other is None or other == module:
                    continue
                files[module][other] = why = f"{show(module)} uses {show(path)}"
                forks = [
                    at
                    for at, pair in enumerate(zip(module, other))
                    if pair[0] != pair[1]
                ]
                if forks:
                    siblings[module[: forks[0] + 1]][other[: forks[0] + 1]] = why
        yield from (files, siblings)


def show(module: Module) -> str:
    return "::".join(module) or "the root"


def circles(graph: Graph) -> Iterator[list[str]]:
    while True:
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            steps = list(pairwise(reversed(error.args[1])))
            yield [graph[user][used] for user, used in steps]
            del graph[steps[-1][0]][steps[-1][1]]


def main(manifests: list[str]) -> int:
    found = 0
    for sources in (Path(manifest).with_name("src") for manifest in manifests):
        graphs = Crate(sources).graphs()
        for circle in {
            frozenset(it): it for graph in graphs for it in circles(graph)
        }.values():
            found += 1
            print(f"{sources}: a circle of imports: {'; '.join(circle)}")
    return min(found, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
