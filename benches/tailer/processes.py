"""`ringcache tail` and `ringcache serve` on free loopback ports."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benches.peers.system import cpu_seconds, peak_resident_bytes

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release/ringcache"


@dataclass
class Process:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def peak_mib(self) -> float:
        return peak_resident_bytes(self.pid) / (1 << 20)


@contextmanager
def running(binary: Path, words: list[str], conf: str = "") -> Iterator[Process]:
    command = [str(binary), *words, "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    env = {**os.environ, "HADOOP_CONF_DIR": conf, "RUST_LOG": "warn"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        try:
            assert process.stdout
            port = int(process.stdout.readline().rpartition(b":")[2])
            yield Process(process.pid, port)
        finally:
            process.kill()
