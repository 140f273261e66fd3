"""The share of a core that a server takes while its 100 clients ask for nothing."""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from node import MIB, ROOT, Node
from wire import Connection, read_frame

SECONDS = 20


def idle_share(binary: Path, directory: Path, sizes: list[str]) -> float:
    (directory / "origin").mkdir()
    (directory / "origin/file").write_bytes(bytes(100 * MIB))
    flags = [
        f"--cache={directory}/{number}:{size}" for number, size in enumerate(sizes)
    ]
    flags.append(f"--origin={directory}/origin")
    with closing(Node(binary, flags, directory / "log")) as node, ExitStack() as held:
        for number in range(100):
            connection = held.enter_context(closing(Connection(node.port)))
            connection.ask(
                [read_frame(connection.open("/file"), [(number * MIB, MIB)])]
            )
        time.sleep(3)
        before = node.status()["cpu_seconds"]
        time.sleep(SECONDS)
        return (node.status()["cpu_seconds"] - before) / SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/ringcache"
    )
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target", help="for the volumes"
    )
    parser.add_argument(
        "sizes", nargs="*", default=["17GiB"], help="17GiB makes 16 partitions"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as directory:
        share = idle_share(args.binary, Path(directory), args.sizes)
    print(f"{share:.2%} of a core")
    return int(share >= 0.01)


if __name__ == "__main__":
    sys.exit(main())
