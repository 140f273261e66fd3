"""Names, listings and errors, through a node and without one."""

import errno
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import pyarrow.dataset as ds
import pyarrow.fs
import pytest
import ringcache
from services import Hdfs

NAMES = ["a b+c", "100%25 &=?#;,@$", "語é🦀", "new\nline", "back\\slash", "[*]", " x "]


def test_names_are_literal_and_keep_their_form(fs: Any, hdfs: Hdfs) -> None:
    for name in NAMES:
        hdfs.write(f"names/{name}", name.encode())
    for root in (hdfs.uri, hdfs.root, f"hdfs://{hdfs.root}", f"hdfs:{hdfs.root}"):
        paths = sorted(f"{root}/names/{name}" for name in NAMES)
        assert sorted(fs.ls(f"{root}/names/", detail=False)) == paths
        assert fs.find(f"{root}/names") == fs.glob(f"{root}/name?/*") == paths
        assert [fs.cat_file(it).decode() for it in paths] == sorted(NAMES)
        assert fs.isfile(fs.unstrip_protocol(paths[0]))


def test_the_root_is_listed(fs: Any, hdfs: Hdfs) -> None:
    for root in (hdfs.uri.removesuffix(hdfs.root), "", "hdfs://"):
        assert f"{root}/tests" in fs.ls(f"{root}/", detail=False)
        assert fs._parent(f"{root}/tests") == fs._strip_protocol(f"{root}/")


@pytest.fixture(scope="module")
def many(hdfs: Hdfs) -> list[str]:
    names = [f"{number:04}" for number in range(1001)]
    hdfs.call("createEmpty", "many", names=names)
    return [f"{hdfs.uri}/many/{name}" for name in names]


def test_a_listing_has_all_its_pages(fs: Any, hdfs: Hdfs, many: list[str]) -> None:
    assert fs.ls(f"{hdfs.uri}/many", detail=False) == many


def test_info_is_what_hdfs_has(fs: Any, hdfs: Hdfs) -> None:
    path = hdfs.write("info/f", b"12345")
    hdfs.call("chown", "info/f", owner="ada")
    hdfs.call("chmod", "info/f", mode=0o640)
    hdfs.call("setTimes", "info/f", modifiedMs=1_700_000_000_250)
    info = fs.info(path)
    expected = {"name": path, "type": "file", "size": 5, "owner": "ada", "mode": 0o640}
    assert info.items() >= expected.items()
    assert fs.ls(path) == fs.ls(f"{hdfs.uri}/info") == [info]
    assert fs.modified(path) == datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC)


def test_a_far_time_fails_no_listing(fs: Any, hdfs: Hdfs) -> None:
    path = hdfs.write("times/f", b"")
    hdfs.call("setTimes", "times/f", modifiedMs=1 << 62)
    assert fs.info(path)["mtime"] == (1 << 62) / 1000
    arrow = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(fs))
    listed = arrow.get_file_info(pyarrow.fs.FileSelector(f"{hdfs.uri}/times"))
    assert [it.path for it in listed] == [path]


def test_errors_are_pythons_own(fs: Any, hdfs: Hdfs, path: str) -> None:
    missing = f"{hdfs.uri}/missing"
    for call in (fs.open, fs.info, fs.ls, fs.cat_file):
        with pytest.raises(FileNotFoundError) as raised:
            call(missing)
        assert (raised.value.errno, raised.value.filename) == (errno.ENOENT, missing)
    assert not fs.exists(missing) and not fs.exists(f"{path}/below")
    assert fs.find(missing) == fs.glob(f"{missing}/*") == []
    with pytest.raises(IsADirectoryError):
        fs.open(hdfs.uri)
    for bad in ("relative", "s3://bucket/key", f"{path}\0", f"{path}/../data"):
        with pytest.raises(ValueError, match="not in HDFS|NUL|could leave"):
            fs.open(bad)


def test_a_denial_is_never_taken_for_a_missing_file(
    connect: Callable[..., Any], server: str, hdfs: Hdfs
) -> None:
    table, bob = f"{hdfs.uri}/denied", connect(server, user="bob")
    public, secret = (
        hdfs.write(f"denied/{it}/deep/f", b"x") for it in ("open", "shut")
    )
    hdfs.call("chown", "denied/shut", owner="ada")
    hdfs.call("chmod", "denied/shut", mode=0o700)
    assert connect(server, user="ada").cat(secret) == b"x"
    for call, argument in [
        (bob.open, secret),
        (bob.exists, secret),
        (bob.isfile, secret),
        (bob.find, table),
        (bob.glob, f"{table}/*/*/f"),
        (bob.glob, f"{table}/**/f"),
        (lambda it: ds.dataset(it, filesystem=bob), table),
    ]:
        with pytest.raises(PermissionError):
            call(argument)
    assert bob.glob(f"{table}/o*/*/f") == bob.find(table, on_error="omit") == [public]


def test_every_write_is_refused(fs: Any, path: str, data: bytes) -> None:
    new = f"{path}-new"
    calls: list[Any] = [
        (fs.open, path, mode) for mode in ("wb", "ab", "xb", "r+b", "w")
    ]
    calls += [(it, path, new) for it in (fs.copy, fs.cp_file, fs.mv, fs.rename)]
    calls += [(fs.pipe, new, b"x"), (fs.write_text, new, "x"), (fs.put, __file__, new)]
    lone = (fs.mkdir, fs.makedirs, fs.mkdirs, fs.rmdir, fs.touch, fs.rm, fs.rm_file)
    for call, *arguments in [*calls, *((it, path) for it in lone)]:
        with pytest.raises(OSError, match="only reads") as raised:
            call(*arguments)
        assert raised.value.errno == errno.EROFS
    assert fs.size(path) == len(data) and not fs.exists(new)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"server": "http://node:7460"}, "without a scheme"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"token_file": "/no/such/token"}, "/no/such/token"),
    ],
)
def test_a_bad_setting_is_refused_at_once(setting: dict[str, Any], cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        ringcache.FileSystem(**setting)
