"""Programs that map files, or read them in many threads, on the mount."""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import MIB, Node, started


@pytest.fixture(scope="module")
def mount(binary: str, work: Path, plain: Node) -> Iterator[Path]:
    if os.environ.get("CI") != "true" and not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this user may not use /dev/fuse")
    (work / "mount").mkdir()
    with started(binary, "mount", work / "mount", "--server", plain.address, lines=1):
        yield work / "mount"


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
    name = f"lake/sizes/{17 * MIB + 3}"
    with (mount / name).open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ)
    with mapped:
        content = (origin / name).read_bytes()
        assert mapped[-5000:] == content[-5000:]
        assert mapped[:] == content
