"""Files in HDFS, and processes that read them at random and check every byte."""

import os
import random
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from node import MIB, ROOT

FILES = 25
FILE_BYTES = 8 * MIB
DATA_BYTES = FILES * FILE_BYTES
JAR = ROOT / "hadoop/target/ringcache-hadoop.jar"


class Read(NamedTuple):
    length: int
    milliseconds: int
    from_hdfs: bool
    ended: float


class Reader:
    def __init__(self, command: list[str | Path], running: ExitStack) -> None:
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        running.callback(self.process.kill)
        self.reads: list[Read] = []
        threading.Thread(target=self._listen, daemon=True).start()
        self.wait_for_a_read()

    def _listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            length, milliseconds, *hdfs = line.split()
            read = Read(int(length), int(milliseconds), bool(hdfs), time.monotonic())
            self.reads.append(read)

    def wait_for_a_read(self) -> None:
        so_far = len(self.reads)
        while len(self.reads) == so_far:
            if self.process.poll() is not None:
                sys.exit("A read failed or was wrong: see above.")
            time.sleep(0.05)


class Data:
    """An HDFS of its own with the files under /data, and local copies to check against."""

    def __init__(self, work: Path, running: ExitStack) -> None:
        os.environ["RINGCACHE_HDFS_DIR"] = str(work / "hdfs")
        os.environ["XDG_CACHE_HOME"] = str(work)
        running.callback(script, "hdfs", "stop")
        self.origin = script("hdfs", "start")
        self.copies = work / "data"
        self.copies.mkdir()
        for number in range(FILES):
            content = random.Random(number).randbytes(FILE_BYTES)
            (self.copies / f"f{number}").write_bytes(content)
        script("hdfs", "dfs", "-put", self.copies.as_uri(), "/data")

    def jar_load(self, jar: Path, servers: str, pause_ms: int) -> list[str | Path]:
        jars = f"{jar}:{script('hdfs', 'classpath')}"
        source = Path(__file__).with_name("CheckedLoad.java")
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", jars]
        return [*java, source, servers, self.copies, self.origin, str(pause_ms)]

    def read_everything(self, binary: Path, server: str) -> None:
        for copy in self.copies.iterdir():
            cat = [str(binary), "cat", f"/data/{copy.name}", "--server", server]
            if subprocess.check_output(cat) != copy.read_bytes():
                sys.exit(f"`ringcache cat` gave wrong bytes for {copy.name}.")


def script(name: str, *words: str) -> str:
    output = subprocess.check_output([ROOT / "scripts" / name, *words], text=True)
    return output.strip().rpartition("\n")[2]


def start_zookeeper(work: Path, running: ExitStack) -> str:
    os.environ["RINGCACHE_ZOOKEEPER_DIR"] = str(work / "zookeeper")
    running.callback(script, "zookeeper", "stop")
    return f"zk://{script('zookeeper', 'start')}"
