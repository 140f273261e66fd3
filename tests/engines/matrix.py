"""Runs every cell of the table in docs/engines.md, with that page's recipes.

Each engine reads each kind of table with and without the cache, while Spark changes it, and
with the node killed in mid-query. Exits with 1 if a check fails.
"""

import argparse
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing

import appended
import bucket
import install
import recipes
import services
import setups
import warming
from pair import Pair, check_limit
from query_engines import Engine, Presto, Spark, Trino
from testbed import WRITER, Testbed, spark_jars

ORIGINS = ("HDFS", "S3")
CHECKS = ("cells", "limits", "warming", "appended", "viewfs", "isolated-hive")
COORDINATORS = {
    f"Presto {install.PRESTO_RELEASE}": (Presto, install.presto),
    f"Trino {install.TRINO_RELEASE}": (Trino, install.trino),
}


def slug(name: str) -> str:
    return re.sub(r"\s", "-", name.lower())


class Matrix:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.support = {
            engine: {
                kind: cell for kind, cell in cells.items() if slug(kind) in args.tables
            }
            for engine, cells in recipes.support().items()
            if slug(engine) in args.engines
        }
        self.passed = 0
        self.failed: list[str] = []

    def spark_version(self, engine: str) -> str:
        return WRITER if engine in COORDINATORS else engine.removeprefix("Spark ")

    def origins(self, cell: list[str]) -> list[str]:
        return [word for word in cell if slug(word) in self.args.origins]

    def uses_s3(self) -> bool:
        cells = (cell for cells in self.support.values() for cell in cells.values())
        return any("S3" in self.origins(cell) for cell in cells)

    def fetch(self) -> None:
        """Everything that needs the network."""
        work = self.args.work
        install.require_build(self.args.binary, self.args.jar)
        for version in {WRITER, *map(self.spark_version, self.support)}:
            install.spark(work, version)
            spark_jars(work, version, self.uses_s3())
        for engine in self.support.keys() & COORDINATORS:
            COORDINATORS[engine][1](work)
        subprocess.check_output([services.HDFS_SCRIPT, "classpath"])
        if self.uses_s3():
            subprocess.check_output([bucket.SCRIPT, "fetch"])

    def attempt(self, name: str, check: Callable[..., None], *args: object) -> bool:
        began = time.monotonic()
        try:
            check(*args)
        except (AssertionError, RuntimeError):
            traceback.print_exc()
            self.failed.append(name)
        else:
            self.passed += 1
        passed = name not in self.failed
        print(
            f"{'ok' if passed else 'FAILED':6} {name} ({time.monotonic() - began:.0f} s)"
        )
        return passed

    def run_cells(
        self, testbed: Testbed, name: str, plain: Engine, cached: Engine, writer: Spark
    ) -> dict[str, Pair]:
        """Returns them by name, but for those that failed."""
        pairs = {}
        is_checked = "cells" in self.args.checks
        for kind, cell in self.support[name].items():
            for word in self.origins(cell):
                table = testbed.table(kind, testbed.origins[word], cell)
                pair = Pair(plain, cached, writer, testbed.server, table)
                title = f"{name}, {kind}, {word}"
                if not is_checked or self.attempt(title, pair.check):
                    pairs[title] = pair
            if "limits" in self.args.checks:
                for note in set(cell) - set(ORIGINS):
                    table = testbed.table(kind, testbed.hdfs)
                    title = f"{name}, {kind}, only {note} even without the cache"
                    self.attempt(title, check_limit, plain, writer, table)
        return pairs

    def run_warming(
        self, testbed: Testbed, name: str, spark: Spark, pairs: dict[str, Pair]
    ) -> None:
        with warming.node_in_debt(testbed) as server:
            title = f"{name}, warming one column"
            self.attempt(title, warming.keeps_only_what_is_read, testbed, server, spark)
            for title, pair in pairs.items():
                check, pair.server = warming.is_kept_only_when_asked, server
                self.attempt(f"{title}, warming", check, pair, spark)

    def run_spark(self, testbed: Testbed, name: str, plain: Spark) -> None:
        def setup(which: str, check: Callable[..., None], *args: object) -> None:
            if which in self.args.checks:
                self.attempt(f"{name}, {which}", check, testbed, *args)

        with closing(
            testbed.spark("cached", plain.version, testbed.recipe())
        ) as cached:
            pairs = self.run_cells(testbed, name, plain, cached, plain)
            if "warming" in self.args.checks:
                self.run_warming(testbed, name, cached, pairs)
            setup("appended", appended.check, plain, cached)
            setup("viewfs", setups.view_fs, plain, cached)
        setup("isolated-hive", setups.isolated_hive_client, plain)

    def run_coordinator(self, testbed: Testbed, name: str, writer: Spark) -> None:
        start, home = COORDINATORS[name][0], testbed.state / slug(name)
        with (
            closing(start(testbed.site, home / "plain", False)) as plain,
            closing(start(testbed.site, home / "cached", True)) as cached,
        ):
            self.run_cells(testbed, name, plain, cached, writer)

    def run(self, testbed: Testbed) -> None:
        for version in sorted(set(map(self.spark_version, self.support))):
            with closing(testbed.spark("plain", version, {})) as spark:
                for name in self.support:
                    if self.spark_version(name) == version:
                        is_spark = name not in COORDINATORS
                        run = self.run_spark if is_spark else self.run_coordinator
                        run(testbed, name, spark)


def parse_arguments() -> argparse.Namespace:
    support = recipes.support()
    selections = {
        "engines": list(map(slug, support)),
        "tables": list(map(slug, next(iter(support.values())))),
        "checks": list(CHECKS),
        "origins": list(map(slug, ORIGINS)),
    }
    parser = argparse.ArgumentParser(prog="tests/engines/run", description=__doc__)
    add = parser.add_argument
    for flag, names in selections.items():
        words = f"some of {', '.join(names)}"
        add(
            f"--{flag}",
            nargs="+",
            choices=names,
            default=names,
            metavar="NAME",
            help=words,
        )
    install.add_path_options(parser)
    add("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.is_whole = all(
        getattr(args, flag) == names for flag, names in selections.items()
    )
    return args


def main() -> int:
    args = parse_arguments()
    matrix = Matrix(args)
    if not args.in_namespace:
        matrix.fetch()
        services.run_again_in_new_namespaces()
    services.enter_loopback_only_namespace()
    with ExitStack() as running:
        testbed = Testbed(args.binary, args.jar, args.work, matrix.uses_s3(), running)
        matrix.run(testbed)
    if args.is_whole:
        matrix.failed += [
            f"the recipe {block} was not run" for block in recipes.unused()
        ]
    print(
        f"\n{matrix.passed} passed, {len(matrix.failed)} failed. Logs: {testbed.state}"
    )
    print(*matrix.failed, sep="\n", end="\n" if matrix.failed else "")
    return 0 if matrix.passed and not matrix.failed else 1


if __name__ == "__main__":
    sys.exit(main())
