"""The part of fsspec's own suite that needs no writing: its tests of `get`."""

from collections.abc import Iterator
from typing import Any

import pytest
from fsspec.tests.abstract import AbstractFixtures, AbstractGetTests
from services import Hdfs


class Writer:
    """Sets up the suite's scenarios in HDFS, since the package cannot."""

    def __init__(self, hdfs: Hdfs) -> None:
        self.hdfs = hdfs

    def call(self, op: str, path: str, body: bytes = b"") -> None:
        self.hdfs.call(op, path.removeprefix(f"{self.hdfs.uri}/"), body)

    def makedirs(self, path: str) -> None:
        self.call("mkdirs", path)

    def pipe(self, path: str, value: bytes = b"") -> None:
        self.call("write", path, value)

    def rm(self, path: str, recursive: bool) -> None:
        self.call("delete", path)


class TestGet(AbstractGetTests, AbstractFixtures):
    @pytest.fixture
    def fs(self, fs: Any, hdfs: Hdfs) -> Any:
        writer = Writer(hdfs)
        fs.mkdir = fs.makedirs = writer.makedirs
        fs.touch = fs.pipe = writer.pipe
        fs.rm = writer.rm
        return fs

    @pytest.fixture
    def fs_path(self, hdfs: Hdfs) -> Iterator[str]:
        yield f"{hdfs.uri}/fsspec"
        hdfs.call("delete", "fsspec")
