#!/usr/bin/env python3
"""Runs real Spark and Presto on TPC-H data in HDFS, with and without ringcache.

Exits with 1 if an answer differs, a query fails or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import install
import services
from comparison import Comparison
from query_engines import ENGINES, JAR
from workload import FORMATS


def parse_arguments() -> argparse.Namespace:
    target = services.ROOT / "target"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--engine", choices=[*ENGINES, "all"], default="all", help="what to run")
    add("--scale", type=float, default=0.5, help="TPC-H scale factor, 0.1 to 100")
    add("--pairs", type=int, default=3, help="timed pairs per query, 0 to 100")
    add("--binary", type=Path, default=target / "release/ringcache", help="the server")
    add("--work", type=Path, default=target / "engines", help="for downloads and logs")
    add("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (0.1 <= args.scale <= 100 and 0 <= args.pairs <= 100):
        parser.error("--scale must be from 0.1 to 100, and --pairs from 0 to 100")
    args.work = args.work.resolve()
    args.engines = list(ENGINES) if args.engine == "all" else [args.engine]
    return args


def prepare(args: argparse.Namespace) -> None:
    """Everything that needs the network."""
    install.require_build(args.binary, JAR)
    args.work.mkdir(parents=True, exist_ok=True)
    install.python_tools(args.work, install.SPARK_PACKAGE, *install.DATA_PACKAGES)
    if "presto" in args.engines:
        install.presto(args.work)
    install.data(args.work, args.scale)
    subprocess.check_output([services.HDFS_SCRIPT, "classpath"])


def compare(name: str, args: argparse.Namespace) -> list[str]:
    state = args.work / f"run-{name}"
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir()
    with ExitStack() as running:
        running.callback(shutil.rmtree, state / "cache", ignore_errors=True)
        hdfs = services.Hdfs(state / "hdfs")
        running.callback(hdfs.script, "stop")
        data = install.data_directory(args.work, args.scale)
        hdfs.script("dfs", "-put", data.as_uri(), "/tpch")
        cache_mib = 256 + int(1536 * args.scale)
        server = services.Server(args.binary, hdfs.uri, state, cache_mib)
        running.callback(server.kill)
        plain = ENGINES[name](args.work, state / "plain", hdfs.uri, False)
        running.callback(plain.stop)
        cached = ENGINES[name](args.work, state / "cached", hdfs.uri, True)
        running.callback(cached.stop)

        comparison = Comparison(name, plain, cached, hdfs, server)
        comparison.compare_bytes()
        for file_format in FORMATS:
            comparison.kill_in_mid_query(file_format)
        if args.pairs:
            comparison.warm_up()
            comparison.compare_times(args.pairs)
        return comparison.misses


def main() -> int:
    args = parse_arguments()
    if not args.in_namespace:
        prepare(args)
        services.run_again_in_new_namespaces()
    services.enter_loopback_only_namespace()
    misses = [miss for name in args.engines for miss in compare(name, args)]
    print("", *(misses or ["Every answer was equal and every target met."]), sep="\n")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
