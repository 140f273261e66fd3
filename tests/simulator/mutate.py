#!/usr/bin/env python3
"""Shows that the simulator can fail: removes each defence in turn, and expects a failure.

All the edits of defences.toml go into one scratch copy of the engine, each behind a switch in
the environment, so that a single build serves every run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
SCRATCH = TARGET / "mutant"
SWITCH = """
pub(crate) fn removed(defence: &str) -> bool {
    static REMOVED: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("REMOVED").unwrap_or_default());
    *REMOVED == defence
}
"""
OPTIMISED = """@
ringcache-simulator.opt-level = 1
"""

Defences = dict[str, dict[str, Any]]


def edit(path: Path, old: str, new: str) -> None:
    """White space is free, so that formatting breaks no edit. In `new`, @ is the old text."""
    pattern = r"\s*".join(map(re.escape, old.split()))
    text, count = re.subn(pattern, lambda it: new.replace("@", it[0]), path.read_text())
    if count != 1:
        sys.exit(f"{path} has {old!r} {count} times: update defences.toml")
    path.write_text(text)


def build(defences: Defences) -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    for crate in ["engine", "tests/simulator"]:
        shutil.copytree(ROOT / crate, SCRATCH / crate, copy_function=shutil.copy)
    shutil.copy(ROOT / "Cargo.lock", SCRATCH)
    manifest = (ROOT / "Cargo.toml").read_text()
    manifest = re.sub(r"members = \[[^]]*]", 'members = ["tests/simulator"]', manifest)
    (SCRATCH / "Cargo.toml").write_text(manifest)
    # Under another version, cargo shares the dependencies but never takes this for the engine.
    edit(SCRATCH / "Cargo.toml", '[workspace.package] version = "', "@0.0.0-mutant-")
    edit(SCRATCH / "Cargo.toml", "[profile.dev.package]", OPTIMISED)
    edit(
        SCRATCH / "tests/simulator/Cargo.toml", 'name = "simulator"', 'name = "mutant"'
    )
    for name, defence in defences.items():
        for file, old, new in defence["edits"]:
            switched = new.replace("REMOVED", f'crate::removed("{name}")')
            edit(SCRATCH / "engine/src" / file, old, switched)
    with (SCRATCH / "engine/src/lib.rs").open("a") as library:
        library.write(SWITCH)
    subprocess.run(["cargo", "build", "--target-dir", TARGET], cwd=SCRATCH, check=True)


def first_failure(program: Path, removed: str, seeds: int) -> str | None:
    result = subprocess.run(
        [program, "--seeds", str(seeds)],
        env={**os.environ, "REMOVED": removed},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        return None
    failure = re.match(r"seed \d+: [^:(]*", result.stdout)
    if not failure:
        sys.exit(f"the simulator broke without {removed!r}: {result.stderr}")
    return failure[0].strip()


def unit_test_passes(test: str, removed: str) -> bool:
    command = ["cargo", "test", "--lib", "-p", "ringcache-engine", test]
    env = {**os.environ, "REMOVED": removed, "CARGO_TARGET_DIR": str(TARGET)}
    run = subprocess.run(
        command, cwd=SCRATCH, env=env, capture_output=True, check=False
    )
    return run.returncode == 0


def verdict(name: str, defence: dict[str, Any], seeds: int) -> str | None:
    """A failure proves nothing unless the same run passes with the defence in place."""
    if test := defence.get("unit_test"):
        caught = unit_test_passes(test, "") and not unit_test_passes(test, name)
        return f"the unit test {test}" if caught else None
    program = TARGET / "debug/mutant"
    if failure := first_failure(program, name, seeds):
        seed = failure.split()[1].rstrip(":")
        control = [str(program), "--from", seed, "--seeds", "1"]
        subprocess.run(control, stdout=subprocess.DEVNULL, check=True)
        return failure
    backup = defence.get("backed_by")
    return f"redundant with {backup}" if backup else None


def main() -> int:
    defences: Defences = tomllib.loads(
        (ROOT / "tests/simulator/defences.toml").read_text()
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="defences to remove; default all")
    parser.add_argument(
        "--seeds", type=int, default=3000, help="the most for one defence"
    )
    parser.add_argument("--only", choices=["build", "run"])
    args = parser.parse_args()
    if unknown := set(args.names) - set(defences):
        parser.error(f"no such defence: {', '.join(sorted(unknown))}")
    if args.only != "run":
        build(defences)
    if args.only == "build":
        return 0

    missed = 0
    for name in args.names or defences:
        result = verdict(name, defences[name], args.seeds)
        missed += result is None
        print(f"{name:26} {result or 'NOT CAUGHT'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
