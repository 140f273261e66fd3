"""An open file. Large reads go straight to the caller, and small ones share a window."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from fsspec.caching import BaseCache
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ._native import Stream

if TYPE_CHECKING:
    from typing_extensions import Buffer

MIN_WINDOW_BYTES = 16 << 10
MAX_WINDOW_BYTES = 4 << 20
# From this size up, a request of its own costs less than a copy from the window.
LARGE_READ_BYTES = 256 << 10


class Window(BaseCache):
    """The last bytes fetched. It grows while reads follow each other."""

    def __init__(self, fetcher: Callable[[int, int], bytes], size: int) -> None:
        super().__init__(MAX_WINDOW_BYTES, fetcher, size)
        self._held = (0, b"")

    def _fetch(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        if not 0 < stop - start < LARGE_READ_BYTES:
            return self.fetcher(start, stop) if start < stop else b""
        offset, data = self.covering(start, stop)
        return data[start - offset : stop - offset]

    def covering(self, start: int, stop: int) -> tuple[int, bytes]:
        """Some bytes of the file that include these, and their offset."""
        offset, data = self._held
        end = offset + len(data)
        if start < offset or stop > end:
            ahead = 2 * len(data) if offset <= start <= end else 0
            ahead = min(max(ahead, MIN_WINDOW_BYTES), MAX_WINDOW_BYTES)
            offset, data = start, self.fetcher(start, max(stop, start + ahead))
            self._held = (offset, data)
        return offset, data


class File(AbstractBufferedFile):
    """One version of a file, from `FileSystem.open`. A read is short only at its end."""

    loc: int

    def __init__(self, fs: AbstractFileSystem, path: str, stream: Stream) -> None:
        super().__init__(fs, path, cache_type="none", size=stream.size)
        self._open: tuple[Stream, Window] | None
        # fsspec's `blockcache` replaces `cache` with its own.
        self.cache = Window(stream.read, stream.size)
        self._open = (stream, self.cache)

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """The bytes from each start to its end, fetched together. The position stays."""
        ranges = [bounds(start, end, self.size) for start, end in ranges]
        return self._parts()[0].read_ranges(ranges)

    def read_buffer(self, length: int) -> memoryview:
        """As `read`, but without a copy. pyarrow looks for this method."""
        if length < LARGE_READ_BYTES:
            return memoryview(self.read(length))
        view = self._parts()[0].read_view(self.loc, self.loc + length)
        self.loc += len(view)
        return view

    def readinto(self, buffer: Buffer) -> int:
        if memoryview(buffer).nbytes < LARGE_READ_BYTES:
            return int(super().readinto(buffer))
        length = self._parts()[0].read_into(self.loc, buffer)
        self.loc += length
        return length

    def readline(self, size: int | None = -1) -> bytes:
        window, start, parts = self._parts()[1], self.loc, []
        stop = self.size if size is None or size < 0 else min(self.size, start + size)
        while start < stop:
            offset, data = window.covering(start, start + 1)
            newline = data.find(b"\n", start - offset, stop - offset)
            if newline >= 0:
                stop = offset + newline + 1
            parts.append(data[start - offset : stop - offset])
            start += len(parts[-1])
        self.loc = start
        return b"".join(parts)

    def close(self) -> None:
        super().close()
        if self.closed:
            self._open = None

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._parts()[0].read(start, end)

    def _parts(self) -> tuple[Stream, Window]:
        if self._open is None:
            raise ValueError("I/O operation on closed file.")
        return self._open

    def __reduce__(self) -> Any:
        raise TypeError(
            "an open file keeps to one version, which a copy could not: "
            "pickle its path and its file system, or what fsspec.open() returns"
        )


def bounds(start: int | None, end: int | None, size: int) -> tuple[int, int]:
    """As in a slice, a negative offset counts from the end."""
    return slice(start, end).indices(size)[:2]
