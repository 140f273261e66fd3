"""Programs that map files, or read them in many threads, on the mount."""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import MIB, Node, started


@pytest.fixture(scope="module", params=["", "--no-page-cache"])
def mount(
    binary: str, work: Path, plain: Node, request: pytest.FixtureRequest
) -> Iterator[Path]:
    if os.environ.get("CI") != "true" and not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this user may not use /dev/fuse")
    directory = work / f"mount{request.param}"
    directory.mkdir()
    flags = ["--server", plain.address, *request.param.split()]
    with started(binary, "mount", directory, *flags, lines=1):
        yield directory


@pytest.mark.parametrize("memory_map", [False, True])
def test_pyarrow_reads_a_partitioned_table(
    mount: Path, origin: Path, memory_map: bool
) -> None:
    expected = pq.read_table(origin / "lake/trips")
    assert pq.read_table(mount / "lake/trips", memory_map=memory_map).equals(expected)


@pytest.mark.parametrize("sharing", [mmap.MAP_SHARED, mmap.MAP_PRIVATE])
def test_a_mapping_outlives_its_descriptor(
    mount: Path, origin: Path, sharing: int
) -> None:
    kernel = [int(part) for part in os.uname().release.split(".")[:2]]
    if sharing == mmap.MAP_SHARED and kernel < [6, 6] and mount.name != "mount":
        pytest.skip("without the page cache, a shared mapping needs Linux 6.6")
    name = f"lake/sizes/{17 * MIB + 3}"
    with (mount / name).open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ)
    with mapped:
        content = (origin / name).read_bytes()
        assert mapped[-5000:] == content[-5000:]
        assert mapped[:] == content
