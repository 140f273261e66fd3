"""The package is the one beside $RINGCACHE_BINARY, and reads the HDFS of `scripts/hdfs`."""

import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from services import (
    NO_NODE,
    Hdfs,
    Node,
    hdfs_directory,
    isolate,
    lay_out_package,
    serving,
)

BINARY = Path(os.environ["RINGCACHE_BINARY"])


def pytest_configure(config: pytest.Config) -> None:
    """Test modules import the package, so this cannot wait for a fixture."""
    directory = tempfile.TemporaryDirectory(prefix="ringcache-python-")
    config.add_cleanup(directory.cleanup)
    lay_out_package(BINARY.with_name("libringcache_python.so"), Path(directory.name))
    sys.path.insert(0, directory.name)
    os.environ["PYTHONPATH"] = directory.name


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hdfs]:
    with hdfs_directory("", "--ha", "--datanodes", "5") as hdfs:
        isolate(tmp_path_factory.mktemp("home"))
        os.environ["HADOOP_CONF_DIR"] = str(hdfs.conf)
        os.environ["RINGCACHE_SERVER"] = NO_NODE
        yield hdfs


@pytest.fixture(autouse=True)
def whole_cluster(hdfs: Hdfs) -> Iterator[None]:
    with hdfs.shared():
        yield


@pytest.fixture
def start(hdfs: Hdfs) -> Iterator[Callable[..., Node]]:
    """Starts a node that the test may kill."""
    with ExitStack() as nodes:
        yield lambda *flags, **settings: nodes.enter_context(
            serving(BINARY, hdfs, *flags, **settings)
        )


@pytest.fixture(scope="session")
def node(hdfs: Hdfs) -> Iterator[Node]:
    with serving(BINARY, hdfs) as node:
        yield node


@pytest.fixture(scope="session")
def connect(hdfs: Hdfs) -> Callable[..., Any]:
    """Each call has a timeout of its own, and so its own connection and statistics."""
    import ringcache

    # A loaded machine must not send a read around its node.
    timeouts = iter(range(120, 10_000))
    return lambda server, **settings: ringcache.FileSystem(
        server=server, **{"timeout": next(timeouts)} | settings
    )


@pytest.fixture(params=["node", "direct"])
def server(request: pytest.FixtureRequest, node: Node) -> str:
    """Whatever holds through a node must hold without one."""
    return node.address if request.param == "node" else NO_NODE


@pytest.fixture
def fs(connect: Callable[..., Any], server: str) -> Iterator[Any]:
    fs = connect(server)
    yield fs
    counts = fs.statistics()
    direct = counts.pop("fallback_bytes")
    assert (sum(counts.values()) if server == NO_NODE else direct) == 0


@pytest.fixture(scope="session")
def data() -> bytes:
    return random.Random(1).randbytes((5 << 20) + 3)


@pytest.fixture(scope="session")
def path(hdfs: Hdfs, data: bytes) -> str:
    return hdfs.write("data", data, blockSize=2 << 20)
