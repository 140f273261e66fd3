"""A `ringcache serve` process on free loopback ports."""

import json
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

from wire import STATUS, Connection, frame

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20


class Node:
    def __init__(self, binary: Path, flags: list[str], log: Path) -> None:
        ports = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
        with log.open("a") as errors:
            self.process = subprocess.Popen(
                [binary, "serve", *ports, *flags], stdout=subprocess.PIPE, stderr=errors
            )
        assert self.process.stdout
        with self.process.stdout as said:
            lines = [said.readline(), said.readline()]
        if not all(lines):
            raise RuntimeError(f"the server did not start: {log.read_text()}")
        self.port, self.http_port = (int(line.rpartition(b":")[2]) for line in lines)

    def close(self) -> None:
        """With `kill -9`."""
        self.process.kill()
        self.process.wait()

    def status(self) -> dict[str, Any]:
        with closing(Connection(self.port)) as connection:
            return json.loads(connection.ask([frame(STATUS)])[0][4:])

    def take_peak_resident_bytes(self) -> int:
        """The kernel's high-water mark since the last call."""
        process = Path(f"/proc/{self.process.pid}")
        peak = (process / "status").read_text().partition("VmHWM:")[2].split()[0]
        (process / "clear_refs").write_text("5")
        return int(peak) << 10
