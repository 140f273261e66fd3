"""`ringcache tail` and `ringcache serve` on free loopback ports."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release/ringcache"


@dataclass
class Process:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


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
