"""Spark, Presto and Trino: without the jar, or set up as docs/engines.md says."""

import getpass
import json
import os
import select
import shutil
import signal
import subprocess
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import install
import recipes
from services import HTTP, METASTORE_URI, wait_for, write_site

Rows = list[list[Any]]
QUERY_SECONDS = 600


class QueryError(RuntimeError):
    pass


@dataclass(frozen=True)
class Site:
    """What all the engines of one run share."""

    work: Path
    jar: Path
    hadoop_conf: Path
    jvm: Sequence[str]


def write_properties(file: Path, settings: Mapping[str, object]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


class Engine(ABC):
    """Starts in the background, and the first query waits for that."""

    @abstractmethod
    def query(self, sql: str) -> Rows: ...

    @abstractmethod
    def close(self) -> None: ...


class Spark(Engine):
    def __init__(
        self,
        site: Site,
        home: Path,
        version: str,
        settings: Mapping[str, str],
        jars: Iterable[Path] = (),
    ) -> None:
        self.version = version
        (home / "tmp").mkdir(parents=True)
        jvm = [*site.jvm, f"-Djava.io.tmpdir={home}/tmp"]
        defaults = {
            "spark.master": "local[*]",
            "spark.driver.memory": "2g",
            "spark.driver.extraJavaOptions": " ".join(jvm),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
        }
        write_properties(home / "conf/spark-defaults.conf", {**defaults, **settings})
        python = install.spark_venv(site.work, version) / "bin/python"
        env = os.environ | {
            "HADOOP_CONF_DIR": str(site.hadoop_conf),
            "PYSPARK_PYTHON": str(python),
            "SPARK_CONF_DIR": str(home / "conf"),
            "SPARK_DIST_CLASSPATH": ":".join(map(str, jars)),
            "SPARK_HOME": str(install.spark_home(site.work, version)),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        self.log = home / "spark.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, Path(__file__).with_name("spark_session.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                env=env,
                text=True,
                process_group=0,
            )

    def query(self, sql: str) -> Rows:
        assert self.process.stdin and self.process.stdout
        print(" ".join(sql.split()), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], QUERY_SECONDS)[0]:
            raise RuntimeError(f"Spark hangs: see {self.log}")
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"Spark ended: see {self.log}")
        answer = json.loads(line)
        if isinstance(answer, str):
            raise QueryError(f"Spark: {answer}")
        return list(answer)

    def close(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Coordinator(Engine):
    """What Presto and its fork Trino still share: a layout and a REST protocol."""

    name: str
    # Each catalog's plugin folder.
    plugins: ClassVar[Mapping[str, str]]
    server_settings: ClassVar[Mapping[str, str]]
    needs_byte_buffers: Sequence[str] = ()

    @abstractmethod
    def _installation(self, work: Path) -> Path: ...

    @abstractmethod
    def _java(self, work: Path) -> list[str]:
        """The JVM, its flags, and last the main class."""

    @abstractmethod
    def _catalog_settings(self, catalog: str, cached: bool) -> dict[str, str]:
        """Beyond those that all catalogs share."""

    def __init__(self, site: Site, home: Path, cached: bool, only: str = "") -> None:
        """Has every catalog, or `only` that one."""
        self.port = 8081 if cached else 8080
        self.started = False
        installed = self._installation(site.work)
        for plugin in self.plugins.values():
            folder = f"plugin/{plugin}"
            shutil.copytree(installed / folder, home / folder, copy_function=os.symlink)
        self._configure(site, home, cached, only)
        java, *flags, main = self._java(site.work)
        flags += ["-Xmx2g", *site.jvm, "-Dconfig=etc/config.properties"]
        self.log = home / "server.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [java, *flags, "-cp", f"{installed}/lib/*", main],
                cwd=home,
                stdout=log,
                stderr=log,
            )

    def _configure(self, site: Site, home: Path, cached: bool, only: str) -> None:
        server = {
            "coordinator": "true",
            "node-scheduler.include-coordinator": "true",
            "node.environment": "test",
            "node.id": home.name,
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": self.port,
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "query.max-execution-time": f"{QUERY_SECONDS}s",
            "task.concurrency": 2,
        }
        etc = home / "etc"
        write_properties(etc / "config.properties", {**server, **self.server_settings})
        shared: dict[str, str] = {
            "hive.metastore.uri": METASTORE_URI,
            "hive.config.resources": f"{site.hadoop_conf}/core-site.xml,"
            f"{site.hadoop_conf}/hdfs-site.xml",
        }
        if cached:
            both = "Presto and Trino"
            (etc / "ringcache-site.xml").write_text(recipes.block(both, "xml"))
            paths = {"/etc/hadoop/conf": site.hadoop_conf, "/etc/ringcache": etc}
            shared |= recipes.settings(both, paths)
            script = recipes.block(self.name, "sh", {recipes.INSTALLED_JAR: site.jar})
            subprocess.run(["sh", "-ec", script], cwd=home, check=True)
        for catalog in self.plugins:
            settings = shared | self._catalog_settings(catalog, cached)
            if catalog in self.needs_byte_buffers:
                # With or without the jar: Presto's default reader cannot fill one.
                reader = etc / "block-reader.xml"
                write_site(reader, {"dfs.client.use.legacy.blockreader": "false"})
                settings["hive.config.resources"] += f",{reader}"
            if only in ("", catalog):
                write_properties(etc / f"catalog/{catalog}.properties", settings)

    def _has_started(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} ended: see {self.log}")
        if "SERVER STARTED" not in self.log.read_text():
            return False
        try:
            return bool(self._ask("SHOW SCHEMAS FROM hive"))
        except QueryError as error:
            # The node offers its catalogs a moment after it starts.
            if "NO_NODES_AVAILABLE" in str(error):
                return False
            raise

    def query(self, sql: str) -> Rows:
        if not self.started:
            wait_for(f"{self.name} to start", self._has_started)
            self.started = True
        return self._ask(sql)

    def _ask(self, sql: str) -> Rows:
        session = {"User": getpass.getuser(), "Catalog": "hive", "Schema": "default"}
        headers = {f"X-{self.name}-{key}": value for key, value in session.items()}
        url = f"http://127.0.0.1:{self.port}/v1/statement"
        request = urllib.request.Request(url, sql.encode(), headers)
        rows: Rows = []
        while True:
            with HTTP.open(request, timeout=QUERY_SECONDS) as response:
                page = json.load(response)
            if error := page.get("error"):
                with self.log.with_name("errors.log").open("a") as log:
                    print(sql, json.dumps(error, indent=1), file=log)
                cause = f"{error['errorName']}: {error.get('message')}"
                raise QueryError(f"{self.name}: {cause}")
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            request = urllib.request.Request(page["nextUri"], headers=headers)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Presto(Coordinator):
    name = "Presto"
    plugins: ClassVar = {
        "hive": "hive-hadoop2",
        "hudi": "hudi",
        "iceberg": "iceberg",
        "delta": "delta",
    }
    server_settings: ClassVar = {"discovery-server.enabled": "true"}
    needs_byte_buffers = ("hudi", "delta")

    def _installation(self, work: Path) -> Path:
        return work / "presto/opt/presto-server"

    def _java(self, work: Path) -> list[str]:
        java = str(work / "presto/bin/java")
        return [java, "com.facebook.presto.server.PrestoServer"]

    def _catalog_settings(self, catalog: str, cached: bool) -> dict[str, str]:
        recipe = recipes.settings("Presto") if cached and catalog == "hive" else {}
        return {"connector.name": self.plugins[catalog], **recipe}


class Trino(Coordinator):
    name = "Trino"
    plugins: ClassVar = {
        "hive": "hive",
        "hudi": "hudi",
        "iceberg": "iceberg",
        "delta": "delta-lake",
    }
    server_settings: ClassVar = {"web-ui.enabled": "false"}

    def _installation(self, work: Path) -> Path:
        return install.trino_home(work)

    def _java(self, work: Path) -> list[str]:
        return [str(install.trino_java(work)), "io.trino.server.TrinoServer"]

    def _catalog_settings(self, catalog: str, cached: bool) -> dict[str, str]:
        connector = self.plugins[catalog].replace("-", "_")
        settings = {"connector.name": connector, "fs.hadoop.enabled": "true"}
        if catalog == "iceberg":
            # A coordinator that also scans would answer for small files from its heap.
            settings["iceberg.metadata-cache.enabled"] = "false"
        return settings
