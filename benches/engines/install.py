"""Fetches the engines and makes the data, once, under one work directory."""

import shutil
import subprocess
import sys
from pathlib import Path

from workload import TABLES

HERE = Path(__file__).resolve().parent
SPARK_PACKAGE = "pyspark==4.3.0"
DATA_PACKAGES = ("tpchgen-cli==4.0.0", "pyarrow")
PRESTO_PACKAGE = "presto-server=0.284"
FILES_PER_TABLE = 4


def require_build(*files: Path) -> None:
    if not all(file.exists() for file in files):
        sys.exit("Build first: cargo build --release && mvn -f hadoop package")
    if not all(map(shutil.which, ("ip", "ss", "tc", "unshare"))):
        sys.exit("Install iproute2 and util-linux, and put /usr/sbin on the PATH.")


def python_tools(work: Path, *packages: str) -> None:
    if not (work / "venv/bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
    pip = work / "venv/bin/pip"
    subprocess.run([pip, "install", "--quiet", *packages], check=True)


def presto(work: Path) -> None:
    if any(work.glob("presto/conda-meta/presto-server-*.json")):
        return
    conda = shutil.which("micromamba") or shutil.which("conda")
    if conda is None:
        sys.exit("Presto comes from conda-forge: install micromamba or conda.")
    create = [conda, "create", "--quiet", "--yes", "--prefix", str(work / "presto")]
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, *channel, PRESTO_PACKAGE], check=True, stdout=sys.stderr)


def data_directory(work: Path, scale: float) -> Path:
    return work / f"tpch-{scale:g}"


def data(work: Path, scale: float) -> None:
    if data_directory(work, scale).exists():
        return
    draft = work / "tpch-draft"
    shutil.rmtree(draft, ignore_errors=True)
    generate = [
        str(work / "venv/bin/tpchgen-cli"),
        "parquet",
        f"--scale-factor={scale}",
        f"--tables={','.join(TABLES)}",
        f"--parts={FILES_PER_TABLE}",
        f"--output-dir={draft / 'parquet'}",
    ]
    subprocess.run(generate, check=True, stdout=sys.stderr)
    subprocess.run([work / "venv/bin/python", HERE / "to_orc.py", draft], check=True)
    draft.rename(data_directory(work, scale))
