"""How long a change in HDFS takes to reach opens at a server that trusts a tailer."""

import argparse
import json
import math
import os
import random
import socket
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benches.reliability.wire import CLOSE, Connection, frame, open_frame
from benches.tailer.processes import RELEASE, ROOT, Process, running

STATE = Path(os.environ.get("RINGCACHE_HDFS_DIR", ROOT / "target/hdfs"))
IDLE_SECONDS = 5


def hdfs(op: str, body: bytes = b"", **fields: Any) -> Any:
    port = int((STATE / "control").read_text())
    with socket.create_connection(("127.0.0.1", port)) as control:
        request = json.dumps({"op": op, "bytes": len(body), **fields})
        control.sendall(request.encode() + b"\n" + body)
        return json.loads(control.makefile().readline())["ok"]


def changes(top: str) -> list[dict[str, Any]]:
    """Each alters what the user `reader` gets from opening `top`/f."""
    file, other, acl = f"{top}/f", f"{top}/g", "user:reader:---"
    return [
        {"op": "write", "path": file, "body": b"uno"},
        {"op": "append", "path": file, "body": b"+"},
        {"op": "append", "path": file, "body": b"+", "holdOpen": True},
        {"op": "truncate", "path": file, "length": 0},
        {"op": "concat", "path": file, "source": other},
        {"op": "rename", "path": other, "to": file},
        {"op": "rename", "path": top, "to": f"{top}-old"},
        {"op": "delete", "path": top},
        {"op": "chmod", "path": file, "mode": 0o600},
        {"op": "chmod", "path": top, "mode": 0o700},
        {"op": "chown", "path": file, "owner": "reader"},
        {"op": "addAcl", "path": file, "acl": acl},
        {"op": "addAcl", "path": top, "acl": acl},
    ]


def look(connection: Connection, path: str) -> bytes | None:
    """The file's version, if it can be opened."""
    try:
        opened = connection.ask([open_frame(path)])[0]
    except RuntimeError:
        return None
    connection.ask([frame(CLOSE, opened[:8])])
    return opened[8:24]


def delay(connection: Connection, top: str, kind: int) -> tuple[float, float]:
    """Seconds from the operation's return, and from its start."""
    before = look(connection, f"{top}/f")
    assert before
    # Out of step with the tailer's polls.
    time.sleep(random.uniform(0, 0.05))
    started = time.monotonic()
    hdfs(**changes(top)[kind])
    returned = time.monotonic()
    while look(connection, f"{top}/f") == before:
        assert time.monotonic() - returned < 60, f"{changes(top)[kind]} stays unseen"
        time.sleep(0.002)
    return time.monotonic() - returned, time.monotonic() - started


def measure(server: Process, tailer: Process, tops: list[str]) -> float:
    time.sleep(2)
    kinds = len(changes(""))
    with closing(Connection(server.port)) as connection:
        delays = [delay(connection, top, n % kinds) for n, top in enumerate(tops)]
    for name, column in zip(["return", "start"], zip(*delays)):
        ordered = sorted(column)
        p50, p99, most = (
            ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99, 1)
        )
        print(f"from the {name}: p50 {p50:.3f} s, p99 {p99:.3f} s, most {most:.3f} s")
    before = [process.cpu_seconds() for process in (server, tailer)]
    time.sleep(IDLE_SECONDS)
    for name, process, used in zip(["server", "tailer"], (server, tailer), before):
        print(f"idle {name}: {(process.cpu_seconds() - used) / IDLE_SECONDS:.1%}")
    return p99


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--rounds", type=int, default=16, help="of 13 changes each")
    args = parser.parse_args()
    root = f"/tmp/visibility-{os.getpid()}"
    tops = [f"{root}/{number}/t" for number in range(args.rounds * len(changes("")))]
    for top in tops:
        hdfs("write", b"one", path=f"{top}/f")
        hdfs("write", b"two", path=f"{top}/g")
        # Anyone may read it but its owner.
        hdfs("chmod", path=f"{top}/f", mode=0o044)
    origin, conf = f"--origin={(STATE / 'uri').read_text().strip()}", f"{STATE}/conf"
    tail = ["tail", origin, f"--user={hdfs('superuser')}"]
    with (
        tempfile.TemporaryDirectory(dir=ROOT / "target") as cache,
        running(args.binary, tail, conf) as tailer,
    ):
        serve = ["serve", origin, f"--cache={cache}:64MiB", "--memory=64MiB"]
        # So that only events can make a change visible.
        serve += [f"--tailer=127.0.0.1:{tailer.port}", "--max-staleness=1h"]
        with running(args.binary, serve, conf) as server:
            p99 = measure(server, tailer, tops)
    hdfs("delete", path=root)
    return int(p99 >= 1)


if __name__ == "__main__":
    sys.exit(main())
