"""Child processes, the kernel's count of what they read, and the page cache."""

import json
import mmap
import os
import re
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .bench import CORES, MIB, Failure

Command = Sequence[object]
Process = subprocess.Popen[str]


@contextmanager
def running(
    command: Command, env: Mapping[str, str] | None = None, **options: Any
) -> Iterator[Process]:
    """Kills the process on leaving, if it has not ended."""
    words, full_env = [str(word) for word in command], {**os.environ, **(env or {})}
    options.setdefault("stdout", subprocess.PIPE)
    with subprocess.Popen(words, env=full_env, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: Process) -> str:
    printed, _ = process.communicate()
    if process.returncode:
        raise Failure(f"{process.args!r} ended with status {process.returncode}")
    return printed


def output(
    command: Command, env: Mapping[str, str] | None = None, **options: Any
) -> str:
    with running(command, env, **options) as process:
        return finish(process)


def json_and_device_bytes(
    command: Command, env: Mapping[str, str] | None = None
) -> tuple[Any, int]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
    printed = output(command, env)
    sectors = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before
    # foyer prints a line of its own first, and fio its warnings.
    return json.loads(printed[printed.index("{") :]), sectors * 512


def device_bytes(*pids: int) -> int:
    """What these have had fetched from block devices. Page cache hits do not count."""
    return sum(_proc_number(pid, "io", "read_bytes") for pid in pids)


def cpu_seconds(*pids: int) -> float:
    """Of these processes together, so far."""
    # The id that clock_getcpuclockid gives on Linux.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def peak_resident_bytes(pid: int) -> int:
    return _proc_number(pid, "status", "VmHWM") * 1024


def _proc_number(pid: int, file: str, key: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    found = re.search(rf"^{key}:\s*(\d+)", text, re.MULTILINE)
    if not found:
        raise Failure(f"process {pid} has ended")
    return int(found[1])


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.01)


def settled(what: str, counter: Callable[[], int]) -> int:
    """The counter's value, once it has stopped moving."""

    def is_still() -> bool:
        before = counter()
        time.sleep(0.1)
        return counter() == before

    wait_for(f"{what} to fall idle", is_still)
    return counter()


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def drop_from_page_cache(files: Iterable[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load_into_page_cache(path: Path) -> None:
    """Call it just before each use: some hosts reclaim idle pages within seconds."""
    buffer = bytearray(MIB)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def read_past_page_cache(path: Path) -> None:
    """A virtual disk has a cache on its host. This makes it as warm for every side."""
    files = [it for it in (path, *path.rglob("*")) if it.is_file()]
    with mmap.mmap(-1, 8 * MIB) as aligned:
        for file in files:
            with open(os.open(file, os.O_RDONLY | os.O_DIRECT), "rb", 0) as direct:
                while direct.readinto(aligned) == len(aligned):
                    pass


def busy_seconds() -> float:
    """All the time that the benchmark's cores have worked, for any process."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    own = (row for row in rows if row[0] in {f"cpu{core}" for core in CORES})
    # User, nice, system, and the two kinds of interrupt.
    ticks = sum(int(row[column]) for row in own for column in (1, 2, 3, 6, 7))
    return ticks / os.sysconf("SC_CLK_TCK")
