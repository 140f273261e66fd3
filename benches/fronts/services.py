"""A node with its S3 port, and a mount of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.peers.bench import MIB, Bench
from benches.peers.node import Node, serve
from benches.peers.system import Process, free_ports, running, wait_for


@contextmanager
def node_with_s3(bench: Bench) -> Iterator[tuple[Node, int]]:
    [port] = free_ports(1)
    flags = ["--s3", f"127.0.0.1:{port}"]
    with serve(bench, cache=f"cache:{2600 * MIB}", flags=flags) as node:
        yield node, port


@contextmanager
def mounted(node: Node, *flags: str) -> Iterator[tuple[Path, Process]]:
    directory = node.bench.work / "mount"
    directory.mkdir(exist_ok=True)
    with running(node.command("mount", directory, *flags)) as process:
        try:
            wait_for("the mount", directory.is_mount)
            yield directory, process
        finally:
            process.terminate()
            process.wait()
