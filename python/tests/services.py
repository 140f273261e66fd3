"""A real HDFS, nodes, and the package as Cargo built it, for the tests and the benchmark."""

import fcntl
import json
import os
import socket
import subprocess
import tempfile
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# Nothing listens on it, and only root could.
NO_NODE = "127.0.0.1:1"


def lay_out_package(library: Path, directory: Path) -> None:
    """Makes `ringcache` importable from the directory, without a second build by maturin."""
    package = directory / "ringcache"
    package.mkdir()
    for source in (ROOT / "python/ringcache").glob("*.py"):
        (package / source.name).symlink_to(source)
    (package / "_native.abi3.so").symlink_to(library.resolve(strict=True))


def isolate(home: Path) -> None:
    """No client may find the developer's settings, or go looking for a cloud's."""
    ours = ("SERVER", "SERVER_USER", "TOKEN_FILE", "TLS_CA", "ZK_SECRET_FILE")
    for name in list(os.environ):
        is_theirs = name.startswith(("AWS_", "FSSPEC_", "PYICEBERG_", "HADOOP_"))
        if (
            is_theirs
            or "PROXY" in name.upper()
            or name.removeprefix("RINGCACHE_") in ours
        ):
            del os.environ[name]
    os.environ["HOME"] = str(home)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_DEFAULT_REGION"] = "us-east-1"


class Hdfs:
    """A new directory in a cluster of `scripts/hdfs`. Paths are relative to it."""

    def __init__(self, state: Path) -> None:
        self.state, self.conf = state, state / "conf"
        self.root = f"/tests/python-{uuid.uuid4().hex[:8]}"
        self.uri = (state / "uri").read_text().strip() + self.root
        self.call("mkdirs", "")

    def call(self, op: str, path: str, body: bytes = b"", **fields: object) -> Any:
        request = {
            "op": op,
            "path": f"{self.root}/{path}",
            "bytes": len(body),
            **fields,
        }
        port = int((self.state / "control").read_text())
        with socket.create_connection(("127.0.0.1", port), timeout=120) as control:
            control.sendall(json.dumps(request).encode() + b"\n" + body)
            reply = json.loads(control.makefile("rb").readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["ok"]

    def write(self, path: str, data: bytes, **fields: object) -> str:
        self.call("write", path, data, **fields)
        return f"{self.uri}/{path}"

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Keeps out the Rust tests that stop parts of the cluster, by their own locks."""
        with open(self.state / "tests.lock", "w") as lock:
            with open(self.state / "gate.lock", "w") as gate:
                fcntl.flock(gate, fcntl.LOCK_EX)
                fcntl.flock(lock, fcntl.LOCK_SH)
            yield


@contextmanager
def hdfs_directory(suffix: str = "", *start_flags: str) -> Iterator[Hdfs]:
    """In the cluster of $RINGCACHE_HDFS_DIR if it runs, and otherwise in a new one."""
    state = Path(os.environ.get("RINGCACHE_HDFS_DIR", ROOT / "target/hdfs"))
    state = state.with_name(state.name + suffix).resolve()

    def script(*words: str, check: bool = True) -> int:
        return subprocess.run(
            [ROOT / "scripts/hdfs", *words],
            env=os.environ | {"RINGCACHE_HDFS_DIR": str(state)},
            stdout=subprocess.DEVNULL,
            stderr=None if check else subprocess.DEVNULL,
            check=check,
        ).returncode

    with ExitStack() as stack:
        if script("uri", check=False) != 0:
            stack.callback(script, "stop")
            script("start", *start_flags)
        hdfs = Hdfs(state)
        stack.callback(hdfs.call, "delete", "")
        yield hdfs


@dataclass(frozen=True)
class Node:
    process: subprocess.Popen[str]
    address: str
    http: str
    s3: str

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def get(self, path: str) -> str:
        with urllib.request.urlopen(f"http://{self.http}{path}", timeout=60) as reply:
            return str(reply.read().decode())

    def metric(self, name: str) -> float:
        rows = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return next(float(value) for key, _, value in rows if key == name)


@contextmanager
def serving(
    binary: Path,
    hdfs: Hdfs,
    *flags: str,
    disk: str = "128MiB",
    conf: Path | None = None,
    **settings: str,
) -> Iterator[Node]:
    """A node whose origin is the directory. Each setting replaces a flag's value."""
    ports = dict.fromkeys(("listen", "http", "s3"), "127.0.0.1:0")
    with tempfile.TemporaryDirectory(prefix="ringcache-") as cache:
        usual = {"origin": hdfs.uri, "cache": f"{cache}:{disk}", "memory": "64MiB"}
        named = [
            f"--{key}={value}" for key, value in (ports | usual | settings).items()
        ]
        with subprocess.Popen(
            [str(binary), "serve", *named, *flags],
            env=os.environ | {"HADOOP_CONF_DIR": str(conf or hdfs.conf)},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert process.stdout
                lines = (process.stdout.readline().split() for _ in ports)
                said = {what: where for what, _, where in lines}
                yield Node(process, said["listening"], said["http"], said["s3"])
            finally:
                process.kill()
