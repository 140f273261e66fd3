#!/usr/bin/env python3
"""Runs real Spark, Presto and Trino on TPC-H data in HDFS, with and without ringcache.

Exits with 1 if an answer differs, a query fails or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import install
import recipes
import services
from comparison import Comparison
from query_engines import Engine, Presto, Site, Spark, Trino
from workload import FORMATS, declarations

ENGINES = ("spark", "presto", "trino")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--engine", choices=[*ENGINES, "all"], default="all", help="what to run")
    add("--scale", type=float, default=0.25, help="TPC-H scale factor, 0.1 to 100")
    add("--pairs", type=int, default=3, help="timed pairs per query, 0 to 100")
    add("--link", type=int, help="in Mbit/s, if not the rate at which scans wait 80%%")
    add("--times-only", action="store_true", help="count no bytes, and kill no node")
    install.add_path_options(parser)
    add("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (0.1 <= args.scale <= 100 and 0 <= args.pairs <= 100):
        parser.error("--scale must be from 0.1 to 100, and --pairs from 0 to 100")
    if args.link is not None and args.link < 1:
        parser.error("--link must be at least 1")
    args.engines = list(ENGINES) if args.engine == "all" else [args.engine]
    return args


def prepare(args: argparse.Namespace) -> None:
    """Everything that needs the network."""
    install.require_build(args.binary, args.jar)
    install.spark(args.work, install.NEWEST_SPARK)
    if "presto" in args.engines:
        install.presto(args.work)
    if "trino" in args.engines:
        install.trino(args.work)
    install.data(args.work, args.scale)
    subprocess.check_output([services.HDFS_SCRIPT, "classpath"])


def start(name: str, site: Site, home: Path, cached: bool) -> Engine:
    if name == "spark":
        settings = recipes.spark_settings(site.jar) if cached else {}
        return Spark(site, home, install.NEWEST_SPARK, settings)
    return (Presto if name == "presto" else Trino)(site, home, cached, only="hive")


def compare(
    name: str, args: argparse.Namespace, hdfs: services.Hdfs, state: Path
) -> list[str]:
    state.mkdir()
    with ExitStack() as running:
        running.callback(shutil.rmtree, state / "cache", ignore_errors=True)
        cache_mib = 256 + int(1536 * args.scale)
        server = services.Server(args.binary, state, cache_mib, f"--origin={hdfs.uri}")
        running.callback(server.kill)
        site = Site(args.work, args.jar, hdfs.conf, jvm=())
        plain, cached = (
            running.enter_context(
                closing(start(name, site, state / side, side == "cached"))
            )
            for side in ("plain", "cached")
        )
        for engine in (plain, cached):
            for statement in declarations(hdfs.uri, for_spark=name == "spark"):
                engine.query(statement)
        comparison = Comparison(name, plain, cached, hdfs, server)
        if not args.times_only:
            comparison.compare_bytes()
            for file_format in FORMATS:
                comparison.kill_in_mid_query(file_format)
        if args.pairs:
            comparison.warm_up()
            comparison.compare_times(args.pairs, args.link)
        return comparison.misses


def compare_all(args: argparse.Namespace) -> list[str]:
    state = args.work / "run-benchmark"
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir()
    with ExitStack() as running:
        hdfs = services.Hdfs(state / "hdfs")
        running.callback(hdfs.script, "stop")
        data = install.data_directory(args.work, args.scale)
        hdfs.script("dfs", "-put", data.as_uri(), "/tpch")
        if args.engines != ["spark"]:
            jars = [install.spark_home(args.work, install.NEWEST_SPARK) / "jars/*"]
            running.callback(services.Metastore(state / "metastore", jars, {}).stop)
        return [
            miss
            for name in args.engines
            for miss in compare(name, args, hdfs, state / name)
        ]


def main() -> int:
    args = parse_arguments()
    if not args.in_namespace:
        prepare(args)
        services.run_again_in_new_namespaces()
    services.enter_loopback_only_namespace()
    misses = compare_all(args)
    print("", *(misses or ["Every answer was equal and every target met."]), sep="\n")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
