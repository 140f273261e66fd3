"""Fetches the engines and makes the data, once, under one work directory."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from services import ROOT
from workload import TABLES

HERE = Path(__file__).resolve().parent
SPARK_RELEASES = {"3.5": "3.5.10", "4.0": "4.0.5", "4.3": "4.3.0"}
# The table formats trail Spark, so the newest Spark only reads plain files.
NEWEST_SPARK = "4.3"
TABLE_FORMATS = {
    "3.5": (
        "org.apache.hudi:hudi-spark3.5-bundle_2.12:0.15.0",
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.2",
        "io.delta:delta-spark_2.12:3.3.2",
        "io.delta:delta-storage:3.3.2",
    ),
    "4.0": (
        "org.apache.hudi:hudi-spark4.0-bundle_2.13:1.2.1",
        "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.10.2",
        "io.delta:delta-spark_2.13:4.0.1",
        "io.delta:delta-storage:4.0.1",
    ),
}
S3A = {
    "3.5": (
        "org.apache.hadoop:hadoop-aws:3.3.4",
        "com.amazonaws:aws-java-sdk-bundle:1.12.262",
    ),
    "4.0": (
        "org.apache.hadoop:hadoop-aws:3.4.1",
        "software.amazon.awssdk:bundle:2.24.6",
    ),
}
PRESTO_RELEASE = "0.284"
TRINO_RELEASE = "476"
TRINO_JAVA = 24
DATA_PACKAGES = ("tpchgen-cli==4.0.0", "pyarrow")
FILES_PER_TABLE = 4


def add_path_options(parser: argparse.ArgumentParser) -> None:
    for flag, default, meaning in (
        ("--binary", "target/release/ringcache", "the node"),
        ("--jar", "hadoop/target/ringcache-hadoop.jar", "the engines' client"),
        ("--work", "target/engines", "for downloads and logs"),
    ):
        parser.add_argument(flag, type=_absolute, default=ROOT / default, help=meaning)


def _absolute(path: str) -> Path:
    return Path(path).resolve()


def require_build(*files: Path) -> None:
    if not all(file.exists() for file in files):
        sys.exit("Build first: cargo build --release && mvn -f hadoop package")
    if not all(map(shutil.which, ("ip", "ss", "tc", "unshare"))):
        sys.exit("Install iproute2 and util-linux, and put /usr/sbin on the PATH.")


def python_tools(venv: Path, *packages: str) -> None:
    if not (venv / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [str(venv / "bin/python"), "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", *packages], check=True)


def conda(prefix: Path, name: str, version: str) -> None:
    subprocess.run([ROOT / "scripts/conda", prefix, name, version], check=True)


def artifact(work: Path, coordinates: str) -> Path:
    """Fetches GROUP:NAME:VERSION[:TYPE] from Maven Central, unless it is here."""
    _, name, version, kind = [*coordinates.split(":"), "jar"][:4]
    file = work / "maven" / f"{name}-{version}.{kind}"
    if not file.exists():
        draft = work / "maven-draft"
        copy = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
        flags = [f"-Dartifact={coordinates}", f"-DoutputDirectory={draft}"]
        shutil.rmtree(draft, ignore_errors=True)
        subprocess.run(["mvn", "-B", "-q", copy, *flags], check=True, stdout=sys.stderr)
        os.renames(draft / file.name, file)
    return file


def spark_venv(work: Path, version: str) -> Path:
    return work / f"spark-{version}"


def spark_home(work: Path, version: str) -> Path:
    return next(spark_venv(work, version).glob("lib/*/site-packages/pyspark"))


def spark(work: Path, version: str) -> None:
    python_tools(spark_venv(work, version), f"pyspark=={SPARK_RELEASES[version]}")


def presto(work: Path) -> None:
    conda(work / "presto", "presto-server", PRESTO_RELEASE)


def trino_home(work: Path) -> Path:
    return work / f"trino-server-{TRINO_RELEASE}"


def trino_java(work: Path) -> Path:
    """A Java that is new enough, from the system or else from conda-forge."""
    for release in sorted(Path("/usr/lib/jvm").glob("*/release")):
        major = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
        if major and int(major[1]) >= TRINO_JAVA:
            return release.with_name("bin") / "java"
    conda(work / "trino-java", "openjdk", "25")
    return work / "trino-java/bin/java"


def trino(work: Path) -> None:
    trino_java(work)
    home = trino_home(work)
    if home.exists():
        return
    archive = artifact(work, f"io.trino:trino-server:{TRINO_RELEASE}:tar.gz")
    draft = work / "trino-draft"
    draft.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xzf", archive, "-C", draft], check=True)
    (draft / home.name).rename(home)
    draft.rmdir()
    archive.unlink()


def data_directory(work: Path, scale: float) -> Path:
    return work / f"tpch-{scale:g}"


def data(work: Path, scale: float) -> None:
    if data_directory(work, scale).exists():
        return
    python_tools(work / "tpch-tools", *DATA_PACKAGES)
    draft = work / "tpch-draft"
    shutil.rmtree(draft, ignore_errors=True)
    generate = [
        str(work / "tpch-tools/bin/tpchgen-cli"),
        "parquet",
        f"--scale-factor={scale}",
        f"--tables={','.join(TABLES)}",
        f"--parts={FILES_PER_TABLE}",
        f"--output-dir={draft / 'parquet'}",
    ]
    subprocess.run(generate, check=True, stdout=sys.stderr)
    subprocess.run(
        [work / "tpch-tools/bin/python", HERE / "to_orc.py", draft], check=True
    )
    draft.rename(data_directory(work, scale))
