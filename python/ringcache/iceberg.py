"""For PyIceberg: set `py-io-impl` to `ringcache.iceberg.FileIO`."""

from __future__ import annotations

from pyiceberg import io
from pyiceberg.typedef import EMPTY_DICT, Properties

from ._filesystem import FileSystem, refuse_write

__all__ = ["FileIO"]


class InputFile(io.InputFile):
    def __init__(self, location: str, fs: FileSystem) -> None:
        super().__init__(location)
        self._fs = fs

    def __len__(self) -> int:
        return int(self._fs.size(self.location))

    def exists(self) -> bool:
        return self._fs.exists(self.location)

    def open(self, seekable: bool = True) -> io.InputStream:
        return self._fs.open(self.location)


class FileIO(io.FileIO):
    """Reads `hdfs://` locations through ringcache, and leaves others to PyIceberg's own.

    It has the settings of a plain `FileSystem()`, and PyIceberg's `hdfs.user`. No property names
    the node, since a table's own override the catalog's: whoever writes a table could then send
    its readers' tokens to any host.
    """

    def __init__(self, properties: Properties = EMPTY_DICT) -> None:
        super().__init__(properties)
        self._fs = FileSystem(user=properties.get(io.HDFS_USER))
        self._others: dict[str, io.FileIO] = {}

    def new_input(self, location: str) -> io.InputFile:
        if other := self._other(location):
            return other.new_input(location)
        return InputFile(location, self._fs)

    def new_output(self, location: str) -> io.OutputFile:
        return (self._other(location) or refuse_write(location)).new_output(location)

    def delete(self, location: str | io.InputFile | io.OutputFile) -> None:
        path = location if isinstance(location, str) else location.location
        (self._other(path) or refuse_write(path)).delete(path)

    def _other(self, location: str) -> io.FileIO | None:
        scheme = location.partition(":")[0].lower() if ":/" in location else "file"
        if scheme == "hdfs":
            return None
        if scheme not in self._others:
            rest = {k: v for k, v in self.properties.items() if k != io.PY_IO_IMPL}
            self._others[scheme] = io.load_file_io(rest, location)
        return self._others[scheme]
