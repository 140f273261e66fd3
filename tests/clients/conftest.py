"""One origin and two servers for all tests: one with access keys and TLS, one with neither."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.config import Config

MIB = 1 << 20
NAMES = [
    "a b+c",
    "100%25 &=?#;,@$",
    "<quote'\">",
    "語é🦀",
    "new\nline\rand\ttab",
    "bell\x07",
    "back\\slash",
    "~!*()[]{}^`|",
    " spaces ",
    "n" * 255,
    "a/b",
    "a.b",
    "a-b",
    "a0",
]


@dataclass(frozen=True)
class Node:
    address: str
    url: str
    key: str
    secret: str
    certificate: str | None = None

    def boto3(self, signature: Any = "s3v4", **overrides: Any) -> Any:
        settings = {
            "aws_access_key_id": self.key,
            "aws_secret_access_key": self.secret,
            "verify": self.certificate,
            "config": Config(signature_version=signature, retries={"max_attempts": 0}),
        }
        return boto3.client("s3", endpoint_url=self.url, **(settings | overrides))


@pytest.fixture(scope="session")
def binary() -> str:
    return os.environ["RINGCACHE_BINARY"]


@pytest.fixture(scope="session")
def work(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """No client may find the developer's settings, or go looking for a cloud's."""
    work = tmp_path_factory.mktemp("clients")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "RCLONE_")) or "PROXY" in name.upper():
                patch.delenv(name)
        patch.setenv("HOME", str(work))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield work


@pytest.fixture(scope="session")
def table() -> Any:
    numbers = range(200_000)
    return pa.table(
        {
            "id": numbers,
            "fare": [number * 7919 % 1000 / 4 for number in numbers],
            "city": [["Oslo", "São Paulo"][number // 100_000] for number in numbers],
        }
    )


@pytest.fixture(scope="session")
def origin(work: Path, table: Any) -> Path:
    origin, chance = work / "origin", random.Random(1)
    sizes = {f"names/{name}": 100 for name in NAMES}
    # Clients fetch the largest in parts.
    sizes |= {f"sizes/{size}": size for size in (0, 1, MIB, MIB + 1, 17 * MIB + 3)}
    sizes |= {f"many/{number}": 0 for number in range(1100)}
    sizes |= {"../Private_Bucket/f": 9}
    for key, size in sizes.items():
        (origin / "lake" / key).parent.mkdir(parents=True, exist_ok=True)
        (origin / "lake" / key).write_bytes(chance.randbytes(size))
    pq.write_to_dataset(table, origin / "lake/trips", ["city"], row_group_size=30_000)
    return origin


@pytest.fixture(scope="session")
def plain(binary: str, origin: Path) -> Iterator[Node]:
    with serving(binary, origin, "plain") as said:
        yield Node(said["listening"], f"http://{said['s3']}", "any", "thing")


@pytest.fixture(scope="session")
def secure(binary: str, work: Path, origin: Path) -> Iterator[Node]:
    """Its key may read /lake and nothing else."""
    credentials, certificate, private = (work / it for it in ("users", "cert", "key"))
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(*request.split(), *subject.split(), "-keyout", private, "-out", certificate)
    grant = ["--s3", "--read", "/lake"]
    printed = run(binary, "token", "ada", "--credentials", credentials, *grant)
    key, secret = (line.split("=", 1)[1] for line in printed.splitlines())
    flags = [
        "--credentials",
        credentials,
        "--tls-cert",
        certificate,
        "--tls-key",
        private,
    ]
    with serving(
        binary, origin, "secure", *flags, "--audit-log", work / "audit"
    ) as said:
        yield Node(
            said["listening"], f"https://{said['s3']}", key, secret, str(certificate)
        )


def run(*words: object, **options: Any) -> str:
    command = [str(word) for word in words]
    return subprocess.check_output(command, text=True, timeout=120, **options)


@contextmanager
def started(*words: object, lines: int) -> Iterator[dict[str, str]]:
    """Yields where the process says that it serves what."""
    command = [str(word) for word in words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            said = (process.stdout.readline().split() for _ in range(lines))
            yield {what: where for what, _, where in said}
        finally:
            process.terminate()


def serving(binary: str, origin: Path, name: str, *flags: object) -> Any:
    ports = [f"--{it}=127.0.0.1:0" for it in ("listen", "http", "s3")]
    storage = [f"--cache={origin.parent / name}:128MiB", "--memory=64MiB"]
    return started(
        binary, "serve", "--origin", origin, *storage, *ports, *flags, lines=3
    )


def files_under(directory: Path) -> dict[str, bytes]:
    """In S3's order, which is Python's."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return dict(
        sorted((str(it.relative_to(directory)), it.read_bytes()) for it in files)
    )
