"""HDFS, a metastore, the cache server and their links, in this network namespace."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parents[2]
HDFS_SCRIPT = ROOT / "scripts/hdfs"
METASTORE_PORT = 9083
METASTORE_URI = f"thrift://127.0.0.1:{METASTORE_PORT}"
SERVED = "ringcache_read_bytes_total"
FALLBACKS = "ringcache_client_fallbacks_total"
# For JVMs that are short-lived or mostly idle, where optimising would not pay back.
LIGHT_JVM = (
    "-XX:TieredStopAtLevel=1",
    # That shrinks the code cache, which an engine would then keep sweeping.
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
)
# The namespace has no route to a proxy that the environment may name.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(what: str, condition: Callable[[], bool], pause: float = 0.25) -> None:
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except OSError:
            pass  # Not listening yet.
        time.sleep(pause)
    raise RuntimeError(f"gave up waiting for {what}")


def write_site(file: Path, settings: Mapping[str, str]) -> None:
    properties = "".join(
        f"<property><name>{key}</name><value>{escape(value)}</value></property>"
        for key, value in settings.items()
    )
    file.write_text(f"<configuration>{properties}</configuration>")


def run_again_in_new_namespaces() -> None:
    """A process namespace too, so that no JVM outlives the script, however it ends."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    os.execvp("unshare", [*unshare, sys.executable, "-u", *sys.argv, "--in-namespace"])


def enter_loopback_only_namespace() -> None:
    """Refuses to go on where a tc rule or Presto's open ports could affect anyone else."""
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    if any("UP" in link["flags"] for link in links):
        raise RuntimeError("this is not a new network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Hdfs:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.uri = self.script("start").splitlines()[-1]
        self.conf = state / "conf"
        # Nothing else listens yet, so all but the NameNode's port stand for the DataNode.
        sockets = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
        ports = {line.split()[3].rpartition(":")[2] for line in sockets}
        self.data_ports = ports - {self.uri.rpartition(":")[2]}

    def script(self, *args: str) -> str:
        env = os.environ | {"RINGCACHE_HDFS_DIR": str(self.state)}
        return subprocess.check_output([HDFS_SCRIPT, *args], env=env, text=True)

    def operate(self, op: str, body: bytes = b"", **fields: object) -> Any:
        """Asks the cluster's control port."""
        port = int((self.state / "control").read_text())
        request = json.dumps({"op": op, "bytes": len(body), **fields})
        with socket.create_connection(("127.0.0.1", port)) as control:
            control.sendall(request.encode() + b"\n" + body)
            reply = json.loads(control.makefile().readline())
        if "ok" not in reply:
            raise RuntimeError(f"{op} failed in HDFS: {reply}")
        return reply["ok"]

    def write(self, path: str, body: bytes) -> None:
        self.operate("write", body, path=path)

    def append(self, path: str, body: bytes) -> None:
        self.operate("append", body, path=path)

    def bytes_served(self) -> int:
        """The DataNode's own count, which it updates as each read ends."""
        return int(self.operate("dataNodeBytesRead"))


@contextmanager
def limited_link(ports: Iterable[str], mbit: float) -> Iterator[Callable[[], int]]:
    """Slows what these ports send. Gives a function that counts the bytes so far."""

    def tc(command: str) -> str:
        return subprocess.check_output(["tc", *command.split()], text=True)

    def carried() -> int:
        return int(re.findall(r"Sent (\d+) bytes", tc("-s class show dev lo"))[0])

    # Unclassified traffic passes an htb root unshaped.
    tc("qdisc add dev lo root handle 1: htb")
    try:
        tc(
            f"class add dev lo parent 1: classid 1:1 htb rate {mbit:f}mbit"
            " burst 128k cburst 128k quantum 65536"
        )
        for port in ports:
            tc(
                "filter add dev lo parent 1: protocol ip u32"
                f" match ip sport {port} 0xffff flowid 1:1"
            )
        yield carried
    finally:
        tc("qdisc del dev lo root")


class Metastore:
    """Hive's own metastore, whose classes come with Spark, on a Derby in memory."""

    def __init__(
        self, home: Path, jars: Iterable[Path], hadoop: Mapping[str, str]
    ) -> None:
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": (home / "warehouse").as_uri(),
            "hive.stats.autogather": "false",
            "hive.async.log.enabled": "false",
            **hadoop,
        }
        home.mkdir()
        write_site(home / "hive-site.xml", settings)
        command = [
            "java",
            "-Xmx512m",
            *LIGHT_JVM,
            f"-Djava.io.tmpdir={home}",
            "--add-opens=java.base/java.net=ALL-UNNAMED",
            "-cp",
            ":".join(map(str, [home, *jars])),
            "org.apache.hadoop.hive.metastore.HiveMetaStore",
        ]
        self.log = home / "output.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=home, stdout=log, stderr=log)
        wait_for("the metastore to start", self._is_listening)

    def _is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the metastore ended: see {self.log}")
        with socket.create_connection(("127.0.0.1", METASTORE_PORT)):
            return True

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Server:
    """`ringcache serve` on its default ports, so that the engines need only one setting."""

    def __init__(self, binary: Path, state: Path, cache_mib: int, *flags: str) -> None:
        cache = f"{state / 'cache'}:{cache_mib}MiB"
        self.binary = binary
        self.command = [str(binary), "serve", "--cache", cache, *flags]
        self.log = state / "ringcache.log"
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_for("ringcache to be ready", self._is_ready)

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"ringcache ended: see {self.log}")
        with HTTP.open("http://127.0.0.1:7461/ready"):
            return True

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        """An orderly one, which only what is on disk outlives."""
        self.process.terminate()
        self.process.wait()
        self.start()

    def wait_for_fallbacks(self) -> None:
        """A jar reports them once it has found the node again."""
        wait_for("the jar to report its fallbacks", lambda: self.metric(FALLBACKS) > 0)

    def ask(self, *words: str) -> str:
        """Runs one of the binary's other commands."""
        done = subprocess.run(
            [self.binary, *words], check=False, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"ringcache {' '.join(words)}: {done.stderr}")
        return done.stdout

    def metric(self, name: str) -> int:
        with HTTP.open("http://127.0.0.1:7461/metrics") as page:
            lines = page.read().decode().splitlines()
        samples = (line.split()[-1] for line in lines if line.startswith(name))
        return int(sum(map(float, samples)))
