"""Spark and Presto, set up as docs/hadoop.md says: with the jar, or without it."""

import json
import os
import shlex
import subprocess
import urllib.request
from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

from services import HTTP, ROOT, wait_for
from workload import FORMATS, TABLES, location

JAR = ROOT / "hadoop/target/ringcache-hadoop.jar"
IMPLEMENTATION = "io.ringcache.hadoop.CachingFileSystem"

Rows = list[list[Any]]


class Engine(Protocol):
    def __init__(self, work: Path, home: Path, hdfs_uri: str, cached: bool) -> None: ...

    def query(self, sql: str) -> Rows: ...

    def stop(self) -> None: ...


class Spark:
    def __init__(
        self,
        work: Path,
        home: Path,
        hdfs_uri: str,
        cached: bool,
        tables: Collection[str] = TABLES,
    ) -> None:
        settings = {
            "spark.master": "local[*]",
            "spark.driver.memory": "2g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
        }
        if cached:
            settings["spark.driver.extraClassPath"] = str(JAR)
            settings["spark.executor.extraClassPath"] = str(JAR)
            settings["spark.hadoop.fs.hdfs.impl"] = IMPLEMENTATION
        args = [arg for pair in settings.items() for arg in ("--conf", "=".join(pair))]
        python = work / "venv/bin/python"
        env = os.environ | {
            "PYSPARK_SUBMIT_ARGS": shlex.join([*args, "pyspark-shell"]),
            "PYSPARK_PYTHON": str(python),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        home.mkdir()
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
            )
        for file_format in FORMATS:
            for table in tables:
                self.query(
                    f"CREATE TEMPORARY VIEW {table}_{file_format} USING {file_format}"
                    f" OPTIONS (path '{location(hdfs_uri, table, file_format)}')"
                )

    def query(self, sql: str) -> Rows:
        assert self.process.stdin and self.process.stdout
        print(sql, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"Spark failed: see {self.log}")
        return list(json.loads(answer))

    def stop(self) -> None:
        self.process.communicate()


class Presto:
    def __init__(self, work: Path, home: Path, hdfs_uri: str, cached: bool) -> None:
        self.port = 8081 if cached else 8080
        installed = work / "presto/opt/presto-server"
        plugin = home / "plugin/hive-hadoop2"
        plugin.mkdir(parents=True)
        jars = list(installed.glob("plugin/hive-hadoop2/*.jar"))
        for jar in [*jars, JAR] if cached else jars:
            (plugin / jar.name).symlink_to(jar)
        self._configure(home, cached)
        self._declare_tables(home / "metastore/tpch", hdfs_uri)
        self.log = home / "presto.log"
        command = [
            str(work / "presto/bin/java"),
            "-Xmx3g",
            "-Dconfig=etc/config.properties",
            "-cp",
            f"{installed}/lib/*",
            "com.facebook.presto.server.PrestoServer",
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=home, stdout=log, stderr=log)
        wait_for("Presto to start", self._has_started)

    def _configure(self, home: Path, cached: bool) -> None:
        server = {
            "coordinator": "true",
            "node-scheduler.include-coordinator": "true",
            "node.environment": "bench",
            "node.id": home.name,
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": self.port,
            "discovery-server.enabled": "true",
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "task.concurrency": 2,
        }
        catalog = {
            "connector.name": "hive-hadoop2",
            "hive.metastore": "file",
            "hive.metastore.catalog.dir": f"file://{home}/metastore",
        }
        (home / "etc/catalog").mkdir(parents=True)
        if cached:
            site = home / "etc/ringcache-site.xml"
            site.write_text(
                "<configuration><property><name>fs.hdfs.impl</name>"
                f"<value>{IMPLEMENTATION}</value></property></configuration>"
            )
            catalog["hive.config.resources"] = str(site)
        for name, settings in (("config", server), ("catalog/hive", catalog)):
            lines = "".join(f"{key}={value}\n" for key, value in settings.items())
            (home / f"etc/{name}.properties").write_text(lines)

    @staticmethod
    def _declare_tables(schema: Path, hdfs_uri: str) -> None:
        """The file metastore refuses to create tables in HDFS, but reads ones it is given."""

        def declare(directory: Path, metadata: dict[str, Any]) -> None:
            directory.mkdir(parents=True)
            (directory / ".prestoSchema").write_text(json.dumps(metadata))

        declare(schema, {"ownerName": "bench", "ownerType": "USER", "parameters": {}})
        for file_format in FORMATS:
            for table, columns in TABLES.items():
                metadata = {
                    "owner": "bench",
                    "tableType": "EXTERNAL_TABLE",
                    "dataColumns": [{"name": n, "type": t} for n, t in columns.items()],
                    "partitionColumns": [],
                    "parameters": {},
                    "storageFormat": file_format.upper(),
                    "serdeParameters": {},
                    "externalLocation": location(hdfs_uri, table, file_format),
                    "columnStatistics": {},
                }
                declare(schema / f"{table}_{file_format}", metadata)

    def _has_started(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"Presto ended: see {self.log}")
        if "SERVER STARTED" not in self.log.read_text():
            return False
        try:
            return bool(self.query("SELECT count(*) FROM orders_orc"))
        except RuntimeError as error:
            # The node offers its catalog a moment after it starts.
            if "NO_NODES_AVAILABLE" in str(error):
                return False
            raise

    def query(self, sql: str) -> Rows:
        headers = {
            "X-Presto-User": "bench",
            "X-Presto-Catalog": "hive",
            "X-Presto-Schema": "tpch",
        }
        url = f"http://127.0.0.1:{self.port}/v1/statement"
        request = urllib.request.Request(url, sql.encode(), headers)
        rows: Rows = []
        while True:
            with HTTP.open(request) as response:
                page = json.load(response)
            if error := page.get("error"):
                raise RuntimeError(f"Presto: {error['errorName']}: {error['message']}")
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            request = urllib.request.Request(page["nextUri"], headers=headers)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


ENGINES: dict[str, type[Engine]] = {"spark": Spark, "presto": Presto}
