"""Installs the package and the binary as a user would, outside the checkout, and reads a file.

The git URL has the last commit. Set CARGO_TARGET_DIR to reuse an earlier build.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from services import ROOT, hdfs_directory, serving

READ = """
import importlib.resources, sys, ringcache
server, path = sys.argv[1:]
fs = ringcache.FileSystem(server=server, timeout=120)
sys.stdout.buffer.write(fs.cat(path))
assert fs.statistics()["fallback_bytes"] == 0
assert ringcache.__file__.startswith(sys.prefix)
for typed in ("py.typed", "_native.pyi"):
    assert importlib.resources.files(ringcache).joinpath(typed).is_file()
"""


def run(*words: object) -> bytes:
    return subprocess.check_output([str(word) for word in words])


def install_binaries(work: Path, url: str, flags: list[str]) -> dict[str, Path]:
    sources = {"path": [str(ROOT / "tools")], "git": [url, "ringcache"]}
    for kind, source in sources.items():
        run(
            "cargo",
            "install",
            "--locked",
            "--root",
            work / kind,
            *flags,
            f"--{kind}",
            *source,
        )
    return {f"cargo install --{it}": work / it / "bin/ringcache" for it in sources}


def install_packages(work: Path, url: str) -> dict[str, Path]:
    from_wheel, from_git = (
        work / it / "bin/python" for it in ("venv-wheel", "venv-git")
    )
    for python in (from_wheel, from_git):
        run(sys.executable, "-m", "venv", python.parents[1])
    run(from_wheel, "-m", "pip", "wheel", "--no-deps", ROOT / "python")
    [wheel] = work.glob("ringcache-*-abi3-*.whl")
    run(from_wheel, "-m", "pip", "install", wheel)
    run(from_git, "-m", "pip", "install", f"git+{url}#subdirectory=python")
    return {wheel.name: from_wheel, "pip install git+URL": from_git}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="build without optimisation")
    is_dev = parser.parse_args().dev
    if is_dev:
        os.environ["MATURIN_PEP517_ARGS"] = "--profile dev"
    if target := os.environ.get("CARGO_TARGET_DIR"):
        os.environ["CARGO_TARGET_DIR"] = str(Path(target).resolve())
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name, hdfs_directory() as hdfs:
        os.chdir(work := Path(name))
        run("git", "clone", "--quiet", "--bare", ROOT, "repository")
        url = (work / "repository").as_uri()
        pythons = install_packages(work, url)
        binaries = install_binaries(work, url, ["--debug"] if is_dev else [])
        data = random.randbytes(3_000_000)
        path = hdfs.write("file", data)
        for built, binary in binaries.items():
            with serving(binary, hdfs) as node:
                reads = {built: [binary, "cat", "--server", node.address, path]}
                for source, python in pythons.items():
                    reads[source] = [python, "-c", READ, node.address, path]
                for reader, command in reads.items():
                    if run(*command) != data:
                        sys.exit(f"{reader}: wrong bytes")
                    print(f"ok: {reader}, from the node of {built}")


if __name__ == "__main__":
    main()
