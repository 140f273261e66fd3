"""What tokens, the audit log and TLS cost a hit: python3 access_cost.py RINGCACHE DIRECTORY."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from node import MIB, Node

# Many short turns, since a shared machine's speed drifts within seconds.
ROUNDS = 41
LOADS = [("4KiB", 32), ("1MiB", 4)]
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out crt"
)
GUARDED = ["--credentials=credentials", "--audit-log=audit"]
# The server's flags, and the client's.
SETUPS = {
    "trust": ([], []),
    "engine": (GUARDED, ["--token-file=engine"]),
    "user": (GUARDED, ["--token-file=user"]),
    "tls": (
        [*GUARDED, "--tls-cert=crt", "--tls-key=key"],
        ["--token-file=user", "--tls-ca=crt"],
    ),
}


def run(*words: str | Path) -> bytes:
    return subprocess.run(words, check=True, capture_output=True).stdout


def measure(
    binary: Path, clients: dict[str, list[str]], block: str, depth: int
) -> None:
    """Interleaved, so that the machine's drift falls on every setup alike."""
    load = [
        "--path=/file",
        f"--block={block}",
        f"--depth={depth}",
        "--seconds=0.25",
        "--pin=1",
    ]
    rates: dict[str, list[float]] = {name: [] for name in clients}
    order = random.Random(1)
    for _ in range(ROUNDS):
        for name, flags in order.sample(list(clients.items()), len(clients)):
            report = json.loads(run(binary, "bench", "server", "--json", *load, *flags))
            rates[name].append(report["bytes_per_second"])
    for name, samples in rates.items():
        ratios = [rate / trust for rate, trust in zip(samples, rates["trust"])]
        low, median, high = statistics.quantiles(ratios)
        print(
            f"{block} {name:6} {statistics.median(samples) / 1e6:6.0f} MB/s,"
            f" {median:.2f} of trust (quartiles {low:.2f} to {high:.2f})"
        )


def main() -> None:
    binary, parent = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=parent) as scratch, ExitStack() as nodes:
        os.chdir(scratch)
        Path("origin").mkdir()
        Path("origin/file").write_bytes(os.urandom(64 * MIB))
        issue = ["--credentials=credentials", "--read=/"]
        for name, rights in ("user", []), ("engine", ["--acts-for=*"]):
            Path(name).write_bytes(run(binary, "token", name, *issue, *rights))
        run(*CERTIFY.split())
        clients = {}
        for name, (server_flags, client_flags) in SETUPS.items():
            flags = [
                "--origin=origin",
                f"--cache={name}-cache:128MiB",
                "--memory=256MiB",
            ]
            node = Node(binary, [*flags, "--cores=1", *server_flags], Path("log"))
            nodes.enter_context(closing(node))
            clients[name] = [f"--server=127.0.0.1:{node.port}", *client_flags]
            for _ in range(3):
                run(binary, "cat", "/file", *clients[name])
        for block, depth in LOADS:
            measure(binary, clients, block, depth)


if __name__ == "__main__":
    main()
