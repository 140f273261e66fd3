"""What happens when a node dies, hangs, returns or refuses."""

import errno
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from services import NO_NODE, Hdfs, Node, hdfs_directory

Connect = Callable[..., Any]
Start = Callable[..., Node]
MIB = 1 << 20


def from_nodes(fs: Any) -> int:
    counts = fs.statistics()
    return int(sum(counts.values()) - counts["fallback_bytes"])


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("change", ["nothing", "append", "rename", "swap", "chmod"])
def test_an_open_file_goes_on_with_its_version(
    connect: Connect, start: Start, hdfs: Hdfs, data: bytes, change: str
) -> None:
    node, name = start(), f"version-{change}"
    fs = connect(node.address, user="bob")
    with fs.open(hdfs.write(name, data, blockSize=2 * MIB)) as file:
        first = file.read(MIB)
        node.kill()
        if change == "append":
            hdfs.call("append", name, b"more")
        if change in ("rename", "swap"):
            hdfs.call("rename", name, to=f"{hdfs.root}/{name}-moved")
        if change == "swap":
            hdfs.write(name, bytes(len(data)), blockSize=2 * MIB)
        if change == "chmod":
            hdfs.call("chmod", name, mode=0)
        assert first + file.read() == data
    assert (from_nodes(fs), fs.statistics()["fallback_bytes"]) == (MIB, len(data) - MIB)


@pytest.mark.parametrize("refill", [3 * MIB + 3, 4 * MIB])
def test_a_truncated_block_is_not_read(
    connect: Connect, start: Start, hdfs: Hdfs, data: bytes, refill: int
) -> None:
    node, name = start(), f"rewritten-{refill}"
    with connect(node.address).open(hdfs.write(name, data, blockSize=4 * MIB)) as file:
        node.kill()
        hdfs.call("truncate", name, length=2 * MIB)
        hdfs.call("append", name, bytes(refill))
        with pytest.raises(OSError, match="truncated") as raised:
            file.read(3 * MIB)
        assert (raised.value.errno, file.tell()) == (errno.ESTALE, 0)


def test_a_truncation_that_a_returning_node_notices_ends_a_direct_read(
    connect: Connect, start: Start, hdfs: Hdfs, path: str, data: bytes
) -> None:
    node = start()
    fs = connect(node.address)
    node.kill()
    with fs.open(hdfs.write("cut", data, blockSize=4 * MIB)) as file:
        assert file.read(MIB) == data[:MIB]
        hdfs.call("truncate", "cut", length=2 * MIB)
        hdfs.call("append", "cut", bytes(len(data)))
        start(listen=node.address)
        wait_until(lambda: fs.head(path) and from_nodes(fs))
        with pytest.raises(OSError, match="truncated"):
            file.read(3 * MIB)


def test_an_erasure_coded_file_goes_on(
    connect: Connect, start: Start, hdfs: Hdfs, data: bytes
) -> None:
    node = start()
    with connect(node.address).open(
        hdfs.write("ec", data, ecPolicy="RS-3-2-1024k")
    ) as file:
        node.kill()
        assert file.read() == data


def test_a_node_that_returns_is_used_again_for_the_same_version_only(
    connect: Connect, start: Start, hdfs: Hdfs, path: str, data: bytes, caplog: Any
) -> None:
    node = start()
    fs = connect(node.address)
    before = fs.open(path)
    node.kill()
    during, replaced = fs.open(path), fs.open(hdfs.write("replaced", data))
    assert before.read(MIB) == during.read(MIB) == data[:MIB]
    [warning] = [it.message for it in caplog.records if it.name == "ringcache"]
    assert "reading HDFS directly" in warning and node.address in warning

    hdfs.call("rename", "replaced", to=f"{hdfs.root}/replaced-moved")
    hdfs.write("replaced", bytes(len(data)))
    start(listen=node.address)
    wait_until(lambda: fs.head(path) and from_nodes(fs))
    direct = fs.statistics()["fallback_bytes"]
    assert before.read() == during.read() == data[MIB:]
    assert fs.statistics()["fallback_bytes"] == direct
    assert replaced.read() == data


def test_a_frozen_node_is_left(
    connect: Connect, start: Start, path: str, data: bytes
) -> None:
    node = start()
    fs = connect(node.address, timeout=1)
    with fs.open(path) as file:
        node.process.send_signal(signal.SIGSTOP)
        os.waitpid(node.process.pid, os.WUNTRACED)
        assert file.read() == data
    assert fs.statistics()["fallback_bytes"] == len(data)


def test_a_cluster_serves_on_when_the_named_node_dies(
    connect: Connect, start: Start, path: str, data: bytes
) -> None:
    free = ("127.0.0.1", 0)
    with socket.create_server(free) as one, socket.create_server(free) as other:
        members = [f"127.0.0.1:{it.getsockname()[1]}" for it in (one, other)]
    nodes = [
        start("--stripe-size=1MiB", listen=it, cluster=",".join(members))
        for it in members
    ]
    fs = connect(members[0])

    def both_serve() -> bool:
        assert fs.cat(path) == data
        return all(it.metric("ringcache_read_seconds_count") for it in nodes)

    wait_until(both_serve)
    with fs.open(path) as file:
        nodes[0].kill()
        assert bytes(file.read_buffer(len(data))) == data
    assert fs.statistics()["fallback_bytes"] == 0


def test_without_hdfs_a_read_waits_for_the_node(
    connect: Connect, start: Start, path: str, data: bytes, tmp_path: Path
) -> None:
    node = start()
    fs = connect(node.address, hadoop_conf_dir=tmp_path / "missing")
    with fs.open(path) as file, ThreadPoolExecutor() as threads:
        node.kill()
        read = threads.submit(file.read)
        start(listen=node.address)
        assert read.result() == data


def test_when_nothing_answers_both_causes_are_given(
    connect: Connect, path: str, tmp_path: Path
) -> None:
    fs = connect(NO_NODE, hadoop_conf_dir=tmp_path / "missing", timeout=0.1)
    for call in (fs.open, fs.exists, fs.find):
        with pytest.raises(OSError, match=f"{NO_NODE}.*HADOOP_CONF_DIR") as raised:
            call(path)
        assert raised.value.errno == errno.EIO


def test_a_path_outside_the_nodes_origin_is_read_directly(
    connect: Connect, start: Start, hdfs: Hdfs, path: str, data: bytes, caplog: Any
) -> None:
    fs = connect(start(origin=f"{hdfs.uri}/elsewhere").address)
    assert fs.cat(path) == data
    assert fs.statistics()["fallback_bytes"] == len(data)
    assert caplog.text.count("none of this server's origins") == 1


def test_another_cluster_of_the_same_name_is_not_read(
    connect: Connect, start: Start, path: str, data: bytes, tmp_path: Path, caplog: Any
) -> None:
    settings = {"dfs.nameservices": "mini", "dfs.namenode.rpc-address.mini": NO_NODE}
    body = "".join(f'<property name="{k}" value="{v}"/>' for k, v in settings.items())
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{body}</configuration>")
    node = start(conf=tmp_path)
    assert connect(node.address).cat(path) == data
    assert f"({NO_NODE}), but here hdfs://mini stands for" in caplog.text
    assert node.metric("ringcache_open_seconds_count") == 0


def test_a_token_names_the_user_and_a_bad_one_costs_only_the_cache(
    connect: Connect, start: Start, hdfs: Hdfs, tmp_path: Path, caplog: Any
) -> None:
    users, token = tmp_path / "users", tmp_path / "token"
    issue = [
        os.environ["RINGCACHE_BINARY"],
        "token",
        "ada",
        "--credentials",
        str(users),
    ]
    token.write_bytes(subprocess.check_output(issue))
    node, private = start(credentials=str(users)), hdfs.write("private", b"hers")
    hdfs.call("chown", "private", owner="ada")
    hdfs.call("chmod", "private", mode=0o600)
    ada = connect(node.address, token_file=token)
    assert (ada.cat(private), from_nodes(ada)) == (b"hers", 4)
    with pytest.raises(PermissionError):
        connect(node.address, token_file=token, user="bob").cat(private)
    unproved = connect(node.address, user="ada")
    assert (unproved.cat(private), from_nodes(unproved)) == (b"hers", 0)
    assert "token" in caplog.text


def test_under_kerberos_the_ticket_reads_hdfs() -> None:
    with hdfs_directory("-kerberos", "--kerberos") as hdfs, hdfs.shared():
        private = hdfs.write("private", b"hers")
        hdfs.call("chown", "private", owner="alice")
        hdfs.call("chmod", "private", mode=0o600)

        def read_as(name: str) -> subprocess.CompletedProcess[str]:
            login = {
                "HADOOP_CONF_DIR": str(hdfs.conf),
                "KRB5_CONFIG": str(hdfs.state / "kdc/krb5.conf"),
                "KRB5_CLIENT_KTNAME": str(hdfs.state / f"kdc/{name}.keytab"),
                "KRB5CCNAME": "MEMORY:test",
            }
            code = f"import ringcache; print(ringcache.FileSystem().cat({private!r}))"
            return subprocess.run(
                [sys.executable, "-c", code],
                env=os.environ | login,
                capture_output=True,
                text=True,
                timeout=120,
                check=False,
            )

        alice, bob = read_as("alice"), read_as("bob")
        assert alice.stdout == "b'hers'\n", alice.stderr
        assert "PermissionError" in bob.stderr
