"""The origins, the metastore and the node, and engines that are set up to use them."""

import itertools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import install
import recipes
import services
import tables
from bucket import Bucket
from query_engines import Site, Spark

# It writes the tables that Presto and Trino read, and brings the metastore.
WRITER = "3.5"
CACHE_MIB = 512
MOUNT_TABLE = "spark.hadoop.fs.viewfs.mounttable.lake"


def spark_jars(work: Path, version: str, with_s3: bool) -> list[Path]:
    wanted = install.TABLE_FORMATS[version] + (install.S3A[version] if with_s3 else ())
    return [install.artifact(work, coordinates) for coordinates in wanted]


class Testbed:
    def __init__(
        self, binary: Path, jar: Path, work: Path, with_s3: bool, running: ExitStack
    ) -> None:
        self.state = work / "run-matrix"
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir()
        running.callback(shutil.rmtree, self.state / "cache", ignore_errors=True)
        self.serial = itertools.count()
        self.hdfs = services.Hdfs(self.state / "hdfs")
        running.callback(self.hdfs.script, "stop")
        self.site = Site(work, jar, self.hdfs.conf, services.LIGHT_JVM)
        self.origins: dict[str, services.Hdfs | Bucket] = {"HDFS": self.hdfs}
        self.hadoop: dict[str, str] = {}
        jars = [install.spark_home(work, WRITER) / "jars/*"]
        if with_s3:
            self.origins["S3"] = bucket = Bucket(self.state / "minio")
            running.callback(bucket.script, "stop")
            os.environ |= bucket.environment
            self.hadoop = bucket.hadoop_settings()
            jars += [install.artifact(work, name) for name in install.S3A[WRITER]]
        self.flags = [f"--origin={origin.uri}" for origin in self.origins.values()]
        self.server = services.Server(binary, self.state, CACHE_MIB, *self.flags)
        running.callback(self.server.kill)
        metastore = services.Metastore(self.state / "metastore", jars, self.hadoop)
        running.callback(metastore.stop)

    @contextmanager
    def other_server(self, *flags: str) -> Iterator[services.Server]:
        """A node with an empty cache and these flags, in the usual one's place."""
        home = self.state / f"node-{next(self.serial)}"
        home.mkdir()
        with ExitStack() as undo:
            self.server.kill()
            undo.callback(self.server.start)
            undo.callback(shutil.rmtree, home / "cache")
            binary = self.server.binary
            other = services.Server(binary, home, CACHE_MIB, *self.flags, *flags)
            undo.callback(other.kill)
            yield other

    def recipe(self) -> dict[str, str]:
        s3 = recipes.settings("Tables in S3") if "S3" in self.origins else {}
        return recipes.spark_settings(self.site.jar) | s3

    def spark(self, name: str, version: str, own: Mapping[str, str]) -> Spark:
        settings = {
            "spark.master": "local[2]",
            "spark.driver.memory": "1g",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.adaptive.enabled": "false",
            # Compiling code for tables this small takes longer than reading them.
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.catalogImplementation": "hive",
            "spark.hadoop.hive.metastore.uris": services.METASTORE_URI,
            f"{MOUNT_TABLE}.link./mounted": f"{self.hdfs.uri}/warehouse",
            f"{MOUNT_TABLE}.linkFallback": f"{self.hdfs.uri}/",
            **{f"spark.hadoop.{key}": value for key, value in self.hadoop.items()},
            **tables.SPARK_SETTINGS,
            **own,
        }
        jars = spark_jars(self.site.work, version, "S3" in self.origins)
        home = self.state / f"spark-{version}-{name}"
        return Spark(self.site, home, version, settings, jars)

    def table(
        self, kind: str, origin: services.Hdfs | Bucket, notes: Sequence[str] = ()
    ) -> tables.Table:
        """A new one, which is not created yet."""
        name = f"{kind.lower().replace(' ', '_').replace('-', '_')}_{next(self.serial)}"
        table, storage = tables.KINDS[kind]
        return table(name, origin, storage, notes)
