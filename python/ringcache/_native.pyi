from collections.abc import Sequence
from os import PathLike
from typing import Any, final

from typing_extensions import Buffer

__all__ = ["VERSION", "Client", "Stream"]

VERSION: str

@final
class Client:
    def __new__(
        cls,
        server: str | None,
        user: str | None,
        token_file: str | PathLike[str] | None,
        tls_ca: str | PathLike[str] | None,
        server_user: str | None,
        zk_secret_file: str | PathLike[str] | None,
        hadoop_conf_dir: str | PathLike[str] | None,
        timeout: float,
    ) -> Client: ...
    def stat(self, path: str) -> dict[str, Any]: ...
    def list(self, path: str) -> Sequence[dict[str, Any]]: ...
    def open(self, path: str) -> Stream: ...
    def statistics(self) -> dict[str, int]: ...

@final
class Stream:
    @property
    def size(self) -> int: ...
    def read(self, start: int, end: int) -> bytes: ...
    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]: ...
    def read_into(self, start: int, buffer: Buffer) -> int: ...
    def read_view(self, start: int, end: int) -> memoryview: ...
