"""Runs the manual's lines for each library, on tables in HDFS."""

import errno
import io
import pickle
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import duckdb_extension_httpfs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ringcache
from fsspec.config import conf
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io import OutputFile
from ringcache.iceberg import FileIO
from services import ROOT, Hdfs, Node

LIBRARIES = ["pyarrow", "pandas", "Polars", "DuckDB", "PyIceberg"]
ROWS, CITIES = 120_000, ["Lima", "Oslo", "Pune"]
TRIPS = pa.table(
    {
        "id": range(ROWS),
        "fare": [number * 7919 % 100_003 / 4 for number in range(ROWS)],
        "city": [CITIES[number * len(CITIES) // ROWS] for number in range(ROWS)],
    }
)


class Upload(io.BytesIO):
    def __init__(self, location: str) -> None:
        super().__init__()
        self.path = location.removeprefix(f"{WritingIO.hdfs.uri}/")

    def close(self) -> None:
        if not self.closed:
            WritingIO.hdfs.write(self.path, self.getvalue())
        super().close()


class NewFile(OutputFile):
    def __len__(self) -> int:
        return len(self.to_input_file())

    def exists(self) -> bool:
        return bool(self.to_input_file().exists())

    def to_input_file(self) -> Any:
        return FileIO().new_input(self.location)

    def create(self, overwrite: bool = False) -> Upload:
        return Upload(self.location)


class WritingIO(FileIO):
    """Lets PyIceberg make a table whose metadata holds `hdfs://` paths."""

    hdfs: Hdfs

    def new_output(self, location: str) -> NewFile:
        return NewFile(location)


@pytest.fixture(scope="module")
def catalog(hdfs: Hdfs, tmp_path_factory: pytest.TempPathFactory) -> str:
    """Writes the tables, and gives the URI of a catalog that has the Iceberg one."""
    local = tmp_path_factory.mktemp("tables")
    pq.write_to_dataset(TRIPS, local / "trips", ["city"], row_group_size=10_000)
    for file in local.rglob("*.parquet"):
        hdfs.write(f"warehouse/{file.relative_to(local)}", file.read_bytes())

    uri, WritingIO.hdfs = f"sqlite:///{local}/catalog", hdfs
    writer = SqlCatalog("lake", uri=uri, **{"py-io-impl": f"{__name__}.WritingIO"})
    writer.create_namespace("db")
    rides = writer.create_table("db.rides", TRIPS.schema, f"{hdfs.uri}/warehouse/rides")
    for start in range(0, ROWS, ROWS // 4):
        rides.append(TRIPS.slice(start, ROWS // 4))
    metadata = ringcache.FileSystem().cat(rides.metadata_location)
    hdfs.write("warehouse/rides/metadata/v1.metadata.json", metadata)
    return uri


@pytest.fixture
def run_manual(hdfs: Hdfs, catalog: str, monkeypatch: pytest.MonkeyPatch) -> Any:
    def run(section: str, library: str, node: Node) -> None:
        page = (ROOT / "docs/python.md").read_text().partition(f"## {section}\n")[2]
        block = page.partition("```python\n")[2].partition("```")[0]
        block = block.replace("hdfs://lake", hdfs.uri).replace(
            "127.0.0.1:7470", node.s3
        )
        start, *parts = re.split(r"^# (\w+)\n", block, flags=re.MULTILINE)
        lines = dict(zip(parts[::2], parts[1::2]))
        assert list(lines) == LIBRARIES
        module = types.ModuleType("manual")
        monkeypatch.setitem(sys.modules, "manual", module)
        exec(start + lines[library], vars(module))  # noqa: S102
        trips = pa.table(module.trips).select(TRIPS.column_names)
        assert trips.cast(TRIPS.schema).sort_by("id").equals(TRIPS)

    return run


@pytest.fixture
def use(monkeypatch: pytest.MonkeyPatch) -> Callable[[Node], Any]:
    def use(node: Node) -> Any:
        monkeypatch.setenv("RINGCACHE_SERVER", node.address)
        monkeypatch.setitem(conf, "hdfs", {"timeout": 120})
        return ringcache.FileSystem()

    return use


@pytest.mark.parametrize("library", LIBRARIES)
def test_through_the_package_while_the_node_is_killed(
    library: str,
    run_manual: Any,
    use: Callable[[Node], Any],
    start: Callable[..., Node],
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    node = start()
    fs = use(node)
    run_manual("Through the package", library, node)
    first = fs.statistics()
    whole = sum(first.values())
    assert whole > 500_000 and first["fallback_bytes"] == 0

    asked: list[int] = []

    def killing(read: Any) -> Any:
        """Once a fifth of the bytes have been asked for, and while other reads run."""

        def wrapper(file: Any, length: int = -1) -> Any:
            if sum(asked) > whole / 5:
                node.kill()
            asked.append(length if length >= 0 else file.size)
            return read(file, length)

        return wrapper

    for method in ("read", "read_buffer"):
        monkeypatch.setattr(
            ringcache.File, method, killing(getattr(ringcache.File, method))
        )
    run_manual("Through the package", library, node)
    assert node.process.returncode == -9
    counts = fs.statistics()
    assert 0 < counts["fallback_bytes"] < sum(counts.values()) - whole


@pytest.mark.parametrize("library", LIBRARIES)
def test_through_the_s3_port(library: str, run_manual: Any, node: Node) -> None:
    if library == "DuckDB":
        # Otherwise it would be downloaded.
        [httpfs] = Path(duckdb_extension_httpfs.__file__).parent.rglob(
            "*.duckdb_extension"
        )
        duckdb.connect().install_extension(str(httpfs))
    before = node.metric("ringcache_read_seconds_count")
    run_manual("Through the S3 port", library, node)
    assert node.metric("ringcache_read_seconds_count") > before


def test_a_catalog_reads_through_the_file_io_and_cannot_write(
    catalog: str, use: Callable[[Node], Any], node: Node
) -> None:
    fs = use(node)
    lake = SqlCatalog("lake", uri=catalog, **{"py-io-impl": "ringcache.iceberg.FileIO"})
    rides = lake.load_table("db.rides")
    assert rides.scan("id >= 119998").to_arrow()["id"].to_pylist() == [119_998, 119_999]
    assert fs.statistics()["fallback_bytes"] == 0 < sum(fs.statistics().values())
    copy = pickle.loads(pickle.dumps(rides.io))
    assert len(copy.new_input(rides.metadata_location)) == fs.size(
        rides.metadata_location
    )
    assert not copy.new_input(f"{rides.location()}/missing").exists()
    for write, argument in [
        (rides.append, TRIPS),
        (copy.delete, rides.metadata_location),
    ]:
        with pytest.raises(OSError, match="only reads") as raised:
            write(argument)
        assert raised.value.errno == errno.EROFS


def test_the_file_io_takes_pyicebergs_user_and_leaves_it_other_schemes(
    hdfs: Hdfs, tmp_path: Path
) -> None:
    file_io = FileIO({"py-io-impl": "ringcache.iceberg.FileIO", "hdfs.user": "bob"})
    private = hdfs.write("not-for-bob", b"x")
    hdfs.call("chmod", "not-for-bob", mode=0o600)
    with pytest.raises(PermissionError):
        file_io.new_input(private).open()
    with file_io.new_output(f"file://{tmp_path}/f").create() as file:
        file.write(b"local")
    assert file_io.new_input(f"{tmp_path}/f").open().read() == b"local"
    file_io.delete(f"{tmp_path}/f")
    assert not any(tmp_path.iterdir())
