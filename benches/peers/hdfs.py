"""The harness's own HDFS. It runs from `prepare` to `stop`, which deletes its files."""

import json
import shutil
import socket
import tempfile
from pathlib import Path
from typing import Any

from .bench import ROOT, Bench, Failure
from .system import output


def folder(bench: Bench) -> Path:
    """In memory, since a real origin takes nothing from the cache's disk."""
    link = bench.work / bench.cluster
    if not link.exists():
        link.unlink(missing_ok=True)
        link.symlink_to(tempfile.mkdtemp(prefix="ringcache-peers-", dir="/dev/shm"))
    return link.resolve()


def stop(bench: Bench) -> None:
    script(bench, "stop")
    shutil.rmtree(folder(bench))


def script(bench: Bench, *words: object) -> str:
    env = {"RINGCACHE_HDFS_DIR": str(folder(bench))}
    if words[0] == "start":
        # The script does without the optimising compiler, which would handicap HDFS.
        env["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=4"
    return output([ROOT / "scripts/hdfs", *words], env).strip()


def operate(bench: Bench, op: str, **fields: object) -> Any:
    port = int((folder(bench) / "control").read_text())
    with socket.create_connection(("127.0.0.1", port)) as control:
        control.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
        reply = json.loads(control.makefile().readline())
    if "ok" not in reply:
        raise Failure(f"{op} failed in HDFS: {reply}")
    return reply["ok"]


def bytes_served(bench: Bench) -> int:
    return int(operate(bench, "dataNodeBytesRead"))


def kdc_file(bench: Bench, name: str) -> Path | None:
    """None on a cluster without Kerberos."""
    path = folder(bench) / "kdc" / name
    return path if path.exists() else None
