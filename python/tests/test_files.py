"""Reading a file, through a node and without one."""

import array
import gzip
import io
import json
import pickle
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
import pytest
import ringcache
from services import Hdfs, Node

MIB = 1 << 20


def test_every_way_to_read_agrees_with_bytesio(fs: Any, path: str, data: bytes) -> None:
    chance, model = random.Random(2), io.BytesIO(data)
    with fs.open(path) as file:
        assert file.size == len(data)
        for _ in range(150):
            if chance.random() < 0.4:
                place = chance.choice([0, MIB, 2 * MIB, len(data)]) + chance.randrange(
                    -9, 9
                )
                assert file.seek(abs(place)) == model.seek(abs(place))
            size = chance.choice([0, 1, 100, 20_000, 300_000, 2 * MIB + 1])
            way = chance.choice(["read", "read_buffer", "readinto", "readline"])
            if way == "readinto":
                ours, theirs = bytearray(size), bytearray(size)
                assert file.readinto(ours) == model.readinto(theirs)
                assert ours == theirs
            else:
                expected = getattr(model, way.removesuffix("_buffer"))(size)
                assert bytes(getattr(file, way)(size)) == expected
            assert file.tell() == model.tell()
    for read in (file.read, file.readline, file.read_buffer):
        with pytest.raises(ValueError, match="closed"):
            read(MIB)


def test_ranges_are_slices(fs: Any, path: str, data: bytes, hdfs: Hdfs) -> None:
    ranges = [(None, None), (-8, None), (5, -5), (9, 3), (0, 1 << 70), (1 << 70, None)]
    expected = [data[start:end] for start, end in ranges]
    assert [fs.cat_file(path, start, end) for start, end in ranges] == expected
    assert fs.cat_ranges([path] * len(ranges), *zip(*ranges)) == expected

    paths = [path, f"{path}-missing", hdfs.write("empty", b""), path]
    first, error, empty, last = fs.cat_ranges(paths, [0, 0, 0, 2], 4)
    assert (first, empty, last) == (data[:4], b"", data[2:4])
    assert isinstance(error, FileNotFoundError)
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges(paths, 0, 4, on_error="raise")


def test_readinto_takes_any_writable_buffer(fs: Any, path: str, data: bytes) -> None:
    numbers = array.array("q", bytes(MIB))
    with fs.open(path) as file:
        assert file.readinto(numbers) == MIB
        with pytest.raises(TypeError, match="writable"):
            file.readinto(bytes(MIB))
        with pytest.raises(TypeError, match="contiguous"):
            file.readinto(memoryview(bytearray(MIB))[::2])
    assert numbers.tobytes() == data[:MIB]


def test_a_view_outlives_later_reads_and_its_file(
    fs: Any, path: str, data: bytes
) -> None:
    with fs.open(path) as file:
        kept = file.read_buffer(MIB)
        for _ in range(4):
            file.read_buffer(MIB)
    assert kept.readonly and bytes(kept) == data[:MIB]


def test_text_and_compressed_files(fs: Any, hdfs: Hdfs) -> None:
    lines = [f"{number},São Paulo\n" for number in range(50_000)]
    text = "".join(lines).encode()
    with fs.open(hdfs.write("lines.csv", text), "r", encoding="utf-8") as file:
        assert list(file) == lines
    with fs.open(
        hdfs.write("lines.gz", gzip.compress(text)), compression="infer"
    ) as file:
        assert file.read() == text


def test_a_file_that_is_being_written_gives_what_was_flushed(
    fs: Any, hdfs: Hdfs
) -> None:
    growing = hdfs.write("growing", b"flushed", holdOpen=True)
    assert (fs.size(growing), fs.cat(growing)) == (7, b"flushed")
    hdfs.call("close", "growing")


def test_threads_share_a_file(fs: Any, path: str, data: bytes) -> None:
    ranges = [(start, start + 700_000) for start in range(0, len(data), 99_991)]
    with fs.open(path) as file, ThreadPoolExecutor(8) as threads:
        parts = threads.map(lambda it: file.read_ranges([it])[0], ranges)
        assert list(parts) == [data[start:end] for start, end in ranges]


def test_a_file_system_can_be_pickled(fs: Any, path: str, data: bytes) -> None:
    assert pickle.loads(pickle.dumps(fs)).head(path, 9) == data[:9]
    assert fs.statistics() != dict.fromkeys(fs.statistics(), 0)
    with fs.open(path) as file, pytest.raises(TypeError, match="one version"):
        pickle.dumps(file)


def test_urls_reach_it_once_it_is_registered(
    server: str, hdfs: Hdfs, tmp_path: Path
) -> None:
    fsspec.register_implementation("hdfs", ringcache.FileSystem, clobber=True)
    url, options = hdfs.write("fares.csv", b"fare\n3\n4\n"), {"server": server}
    assert pd.read_csv(url, storage_options=options)["fare"].sum() == 7
    for cache in ("simplecache", "blockcache"):
        storage = {cache: {"cache_storage": str(tmp_path / cache)}}
        with fsspec.open(f"{cache}::{url}", hdfs=options, **storage) as file:
            assert file.read() == b"fare\n3\n4\n"


@pytest.mark.parametrize(("count", "requests"), [(1000, 1), (4097, 2)])
def test_many_ranges_go_in_one_request(
    connect: Callable[..., Any],
    node: Node,
    path: str,
    data: bytes,
    count: int,
    requests: int,
) -> None:
    starts = range(0, count * 1024, 1024)
    ends = [start + 1000 for start in starts]
    before = node.metric("ringcache_read_seconds_count")
    parts = connect(node.address).cat_ranges([path] * count, starts, ends)
    assert parts == [data[start:end] for start, end in zip(starts, ends)]
    assert node.metric("ringcache_read_seconds_count") - before == requests


def test_small_reads_in_sequence_share_requests(
    connect: Callable[..., Any], node: Node, path: str, data: bytes
) -> None:
    before = node.metric("ringcache_read_seconds_count")
    with connect(node.address).open(path) as file:
        assert b"".join(file) == data
    assert node.metric("ringcache_read_seconds_count") - before < 20


def test_a_local_node_is_read_through_shared_memory(
    connect: Callable[..., Any], start: Callable[..., Node], path: str, data: bytes
) -> None:
    node = start()
    fs = connect(node.address)
    assert [fs.cat(path) for _ in range(3)] == [data] * 3
    assert json.loads(node.get("/"))["shared_memory"]["sent_bytes"] >= len(data)
    counts = fs.statistics()
    assert sum(counts.values()) == 3 * len(data)
    assert counts["memory_bytes"] + counts["disk_bytes"] >= len(data)
