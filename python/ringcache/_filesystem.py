"""The fsspec file system."""

from __future__ import annotations

import errno
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

from fsspec.spec import AbstractFileSystem
from fsspec.utils import glob_translate, stringify_path

from ._file import File, bounds
from ._native import Client

Path = str | os.PathLike[str]
Offsets = Sequence[int | None] | int | None

ROOT = re.compile(r"(hdfs:(//[^/]*)?)?", re.IGNORECASE)
MISSING = (FileNotFoundError, NotADirectoryError)


def refuse_write(path: object) -> NoReturn:
    message = "ringcache only reads: write with an HDFS client, such as pyarrow's"
    raise OSError(errno.EROFS, message, path)


class FileSystem(AbstractFileSystem):
    """HDFS, read-only, through ringcache.

    A path is `hdfs://NAMENODE/PATH`, or `/PATH` under `fs.defaultFS`. It is literal text,
    and listings keep the form that it was given in.

    The arguments are the `ringcache` command's flags, with the same environment variables.
    After `timeout` seconds without progress from a node, HDFS is read directly.
    """

    protocol = "hdfs"
    root_marker = "/"
    # A kept instance would miss changes to the environment. Connections are shared anyway.
    cachable = False

    def __init__(
        self,
        *,
        server: str | None = None,
        user: str | None = None,
        token_file: Path | None = None,
        tls_ca: Path | None = None,
        server_user: str | None = None,
        zk_secret_file: Path | None = None,
        hadoop_conf_dir: Path | None = None,
        timeout: float = 5.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._client = Client(
            server or _variable("RINGCACHE_SERVER"),
            user or _variable("HADOOP_USER_NAME"),
            token_file or _variable("RINGCACHE_TOKEN_FILE"),
            tls_ca or _variable("RINGCACHE_TLS_CA"),
            server_user or _variable("RINGCACHE_SERVER_USER"),
            zk_secret_file or _variable("RINGCACHE_ZK_SECRET_FILE"),
            hadoop_conf_dir or _variable("HADOOP_CONF_DIR"),
            float(timeout),
        )

    def statistics(self) -> dict[str, int]:
        """The bytes that this process has read with these settings, by their source."""
        return self._client.statistics()

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """The scheme stays, since the NameNode after it is part of the name."""
        if isinstance(path, list):
            return [cls._strip_protocol(it) for it in path]
        root, rest = _split(stringify_path(path))
        return root + rest.rstrip("/") or cls.root_marker

    @classmethod
    def _parent(cls, path: Path) -> str:
        root, rest = _split(cls._strip_protocol(path))
        return root + rest.rpartition("/")[0] or cls.root_marker

    def unstrip_protocol(self, name: str) -> str:
        return name if _split(name)[0] else f"hdfs://{name}"

    def info(self, path: Path, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        return self._client.stat(name) | {"name": name}

    def ls(self, path: Path, detail: bool = True, **_: Any) -> list[Any]:
        name = self._strip_protocol(path)
        prefix = "/" if name == "/" else f"{name}/"
        try:
            entries = [
                it | {"name": prefix + it["name"]} for it in self._client.list(name)
            ]
        except NotADirectoryError:
            entries = [self.info(name)]
        return entries if detail else [entry["name"] for entry in entries]

    def modified(self, path: Path) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    # fsspec's own versions of the next five take a denial or an outage for a missing file, and a
    # query would then leave out part of its table without a word.

    def exists(self, path: Path, **_: Any) -> bool:
        return self._type(path) is not None

    def isdir(self, path: Path) -> bool:
        return self._type(path) == "directory"

    def isfile(self, path: Path) -> bool:
        return self._type(path) == "file"

    def walk(
        self,
        path: Path,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: str | Callable[[OSError], None] | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        # Only the options reach the walks of subdirectories.
        handler = options.setdefault("on_any_error", on_error or _raise_unless_missing)
        yield from super().walk(path, maxdepth, topdown, handler, **options)

    def glob(self, path: Path, maxdepth: int | None = None, **options: Any) -> Any:
        pattern = self._strip_protocol(path).split("/")

        def raise_if_it_matters(error: OSError) -> None:
            """fsspec also lists directories in which nothing can match."""
            start = pattern[: error.filename.count("/") + 1]
            if "**" in start:
                start = start[: start.index("**") + 1]
            expected = glob_translate("/".join(start))
            if error.filename == "/" or re.match(expected, error.filename):
                _raise_unless_missing(error)

        options.setdefault("on_error", raise_if_it_matters)
        return super().glob(stringify_path(path), maxdepth, **options)

    def _type(self, path: Path) -> str | None:
        try:
            return str(self.info(path)["type"])
        except MISSING:
            return None

    def _open(self, path: str, mode: str = "rb", **_: Any) -> File:
        if set(mode) != {"r", "b"}:
            refuse_write(path)
        return File(self, path, self._client.open(path))

    def cat_file(
        self, path: Path, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        stream = self._client.open(self._strip_protocol(path))
        return stream.read(*bounds(start, end, stream.size))

    def cat_ranges(
        self,
        paths: Sequence[Path],
        starts: Offsets,
        ends: Offsets,
        max_gap: int | None = None,
        on_error: str = "return",
        **_: Any,
    ) -> list[bytes | OSError]:
        """Each file is opened once, and its ranges are fetched together."""
        if isinstance(paths, str):
            raise TypeError("paths must be a list, with a path for each range")
        ranges: dict[str, dict[int, Any]] = defaultdict(dict)
        rows = zip(paths, _each(starts, paths), _each(ends, paths), strict=True)
        for index, (path, start, end) in enumerate(rows):
            ranges[self._strip_protocol(path)][index] = (start, end)
        results: dict[int, bytes | OSError] = {}
        for name, wanted in ranges.items():
            try:
                with self._open(name) as file:
                    results.update(zip(wanted, file.read_ranges(wanted.values())))
            except OSError as error:
                if on_error != "return":
                    raise
                results.update(dict.fromkeys(wanted, error))
        return [results[index] for index in range(len(paths))]

    def _refuse(self, path: object = None, *_: Any, **__: Any) -> NoReturn:
        refuse_write(path)

    mkdir = makedirs = rmdir = touch = pipe_file = put = put_file = _refuse
    copy = cp_file = mv = rm = rm_file = _refuse


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


def _split(path: str) -> tuple[str, str]:
    """The scheme with the NameNode, if it has them, and the rest."""
    root = ROOT.match(path)
    return (root[0], path[root.end() :]) if root else ("", path)


def _each(offsets: Offsets, paths: Sequence[Path]) -> Sequence[int | None]:
    if offsets is None or isinstance(offsets, int):
        return [offsets] * len(paths)
    return offsets


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, MISSING):
        raise error
