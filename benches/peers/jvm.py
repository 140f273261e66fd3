"""A long-lived JVM for each way of reading HDFS, so that its code is compiled by the
time it is measured. `java/peers/Driver.java` is the other end."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

from . import hdfs
from .bench import ROOT, Bench, Failure
from .figures import Run
from .node import Node
from .system import Process, cpu_seconds, device_bytes, running

ALLUXIO_VERSION = "2.9.3"


@dataclass(frozen=True)
class JavaRun(Run):
    # Of some bytes of each read, so that the sides can be compared.
    digest: int = 0


@dataclass(frozen=True)
class Jvm:
    process: Process
    log: Path

    def ask(self, *words: object, reader: Process | None = None) -> JavaRun:
        """`reader` is the process that reads the disk, if not this one."""
        assert self.process.stdin and self.process.stdout
        pid = (reader or self.process).pid
        pids = {pid, self.process.pid}
        before, cpu_before = device_bytes(pid), cpu_seconds(*pids)
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise Failure(f"the Java driver ended: see {self.log}")
        device = device_bytes(pid) - before
        cpu = cpu_seconds(*pids) - cpu_before
        return JavaRun(**json.loads(reply), cpu_seconds=cpu, device_bytes=device)


def libraries(bench: Bench) -> str:
    alluxio = bench.work / f"java/alluxio-shaded-client-{ALLUXIO_VERSION}.jar"
    return f"{hdfs.script(bench, 'classpath')}:{alluxio}"


@contextmanager
def plain(bench: Bench, settings: Mapping[str, object] | None = None) -> Iterator[Jvm]:
    own = [hdfs.script(bench, "conf"), bench.work / "java", bench.jar]
    logging = ROOT / "scripts/minicluster/log4j.properties"
    env, kerberos = {}, []
    if keytab := hdfs.kdc_file(bench, "hdfs.keytab"):
        env = {"KRB5PRINCIPAL": "hdfs/localhost", "KRB5KEYTAB": str(keytab)}
        kerberos = [f"-Djava.security.krb5.conf={keytab.with_name('krb5.conf')}"]
    command = [
        os.environ.get("PEERS_JAVA", "java"),
        *("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", *kerberos),
        *("-XX:+UseTransparentHugePages", f"-Dlog4j.configuration=file:{logging}"),
        *("-cp", ":".join(map(str, [*own, libraries(bench)])), "peers.Driver"),
        *(f"{key}={value}" for key, value in (settings or {}).items()),
    ]
    path = bench.work / "java.log"
    with (
        path.open("a") as log,
        running(command, env, stdin=PIPE, stderr=log) as process,
    ):
        yield Jvm(process, path)


def through(node: Node, token: Path | None = None) -> AbstractContextManager[Jvm]:
    settings = {
        "fs.hdfs.impl": "io.ringcache.hadoop.CachingFileSystem",
        "fs.ringcache.servers": node.address,
    }
    if token:
        settings["fs.ringcache.token.file"] = str(token)
    return plain(node.bench, settings)


def alluxio(bench: Bench, cache: Path, buffer: str) -> AbstractContextManager[Jvm]:
    (cache / "LOCAL").mkdir(parents=True, exist_ok=True)
    settings = {
        "enabled": "true",
        "dirs": cache,
        "size": "8GB",
        "page.size": "1MB",
        "instream_buffer_size": buffer,
        # Otherwise a warm-up may skip pages.
        "async.restore.enabled": "false",
        "async.write.enabled": "false",
    }
    prefix = "alluxio.user.client.cache"
    return plain(bench, {f"{prefix}.{key}": value for key, value in settings.items()})
