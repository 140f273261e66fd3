"""Everything slow: builds, data files and warm caches. Each step keeps what is there."""

import os
import shutil
from pathlib import Path

from . import hdfs, jvm
from .bench import DATA_BYTES, DEPTHS, HERE, HOT_BYTES, MIB, ROOT, Bench, Failure
from .local import engine, foyer
from .node import serve
from .speed_rows import FEW_FILES, MANY_FILES, TREE_BYTES
from .system import drop_from_page_cache, output

DEBIAN_PACKAGES = {
    "fio": "fio",
    "nginx": "nginx-light",
    "taskset": "util-linux",
    "javac": "default-jdk-headless",
    "mvn": "maven",
}


def require_tools(*tools: str) -> None:
    missing = [DEBIAN_PACKAGES[tool] for tool in tools if not shutil.which(tool)]
    if missing:
        raise Failure(f"tools are missing: sudo apt-get install {' '.join(missing)}")


def build_ringcache() -> None:
    output(["cargo", "build", "--release", "--locked"], cwd=ROOT)


def build_jar() -> None:
    require_tools("javac", "mvn")
    output(
        ["mvn", "-B", "-q", "package", "-DskipTests"], stdout=None, cwd=ROOT / "hadoop"
    )


def drivers(bench: Bench) -> None:
    target = bench.work / "drivers"
    command = ["cargo", "build", "--release", "--locked", "--target-dir", target]
    output(command, cwd=HERE / "drivers")


def big_file(bench: Bench) -> None:
    require_tools("fio")
    _write_random(bench.big_file, DATA_BYTES)


def engine_volumes(bench: Bench) -> None:
    for block in DEPTHS:
        foyer(bench, block, block, seconds=0.1)
    engine(bench, MIB, seconds=0.1)


def warm_node(bench: Bench) -> None:
    require_tools("taskset", "nginx")
    with serve(bench) as node:
        node.tell("warm", "/big")
    drop_from_page_cache([bench.big_file])


def hot_file(bench: Bench) -> None:
    _write_random(bench.hot_file, HOT_BYTES)


def trees(bench: Bench) -> None:
    with serve(bench) as node:
        for count in (FEW_FILES, MANY_FILES):
            tree = f"files-{count}"
            for number in range(count):
                _write_random(bench.origin / tree / str(number), TREE_BYTES // count)
            node.tell("warm", f"/{tree}")


def java_classes(bench: Bench) -> None:
    require_tools("javac", "mvn", "taskset")
    folder = bench.work / "java"
    if not any(folder.glob("alluxio-*.jar")):
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
        artifact = f"-Dartifact=org.alluxio:alluxio-shaded-client:{jvm.ALLUXIO_VERSION}"
        fetch = ["mvn", "-B", "-q", goal, artifact, f"-DoutputDirectory={folder}"]
        output(fetch, stdout=None, cwd=bench.work)
    javac = ["javac", "-proc:none", "-Werror", "-Xlint:all,-path,-classfile,-options"]
    javac += ["--release", "8"]
    driver = (HERE / "java/peers").glob("*.java")
    output([*javac, "-cp", jvm.libraries(bench), "-d", folder, *driver])


def hdfs_file(bench: Bench) -> None:
    hdfs.script(bench, "start")
    with jvm.plain(bench) as direct:
        direct.ask("put", "/big", DATA_BYTES, bench.big_file)
    drop_from_page_cache([bench.big_file])


def _write_random(path: Path, length: int) -> None:
    if path.exists() and path.stat().st_size == length:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for offset in range(0, length, MIB):
            file.write(os.urandom(min(MIB, length - offset)))
