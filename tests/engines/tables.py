"""The kinds of table, how Spark changes each, and what each should then hold."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import urlsplit

from bucket import Bucket
from query_engines import Engine, Rows, Spark
from services import Hdfs

ROWS = 6000
PARTS = 2
COLUMNS = "id bigint, version int, payload string"


def payload(key: int, version: int) -> str:
    return hashlib.sha512(f"{key}-{version}".encode()).hexdigest()


def select(keys: range, version: int, files: int = 1) -> str:
    return f"""SELECT id, {version} AS version, sha2(concat(id, '-{version}'), 512) AS payload,
        int(id % {PARTS}) AS part FROM range({keys.start}, {keys.stop}, {keys.step}, {files})"""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


@dataclass
class Table:
    """Hive's own kind. The others differ from it where they must."""

    short_name: str
    origin: Hdfs | Bucket
    storage: str
    # What the manual says of the engine that reads it, such as "read-optimized".
    notes: Sequence[str] = ()
    # The version of each row, kept apart from every engine.
    model: dict[int, int] = field(default_factory=dict)
    version: int = 0
    # Engines that know the table by another name.
    views: dict[Engine, str] = field(default_factory=dict)

    catalog = "hive"
    changes: ClassVar[Sequence[str]] = ("insert", "overwrite")
    # Whether a reader sees a change whole or not at all.
    has_snapshots = False

    @property
    def root(self) -> str:
        return f"{self.origin.uri}/warehouse"

    @property
    def location(self) -> str:
        return f"{self.root}/{self.short_name}"

    def name(self, engine: Engine) -> str:
        catalog = "spark_catalog" if isinstance(engine, Spark) else self.catalog
        return f"{catalog}.default.{self.short_name}"

    def answer(self, engine: Engine, where: str = "true") -> Rows:
        """For each partition, sums that depend on every byte of every row."""
        name = self.views.get(engine) or self.name(engine)
        checked = "to_utf8(payload)"
        if isinstance(engine, Spark):
            engine.query(f"REFRESH TABLE {name}")
            checked = "payload"
        rows = engine.query(
            f"""SELECT part, count(*), sum(id * version), sum(crc32({checked}))
            FROM {name} WHERE {where} GROUP BY part"""
        )
        return sorted(rows)

    def expected(self) -> Rows:
        parts = [[part, 0, 0, 0] for part in range(PARTS)]
        for key, version in self.model.items():
            row = parts[key % PARTS]
            row[1] += 1
            row[2] += key * version
            row[3] += zlib.crc32(payload(key, version).encode())
        return parts

    def _next_version(self, keys: Iterable[int]) -> int:
        self.version += 1
        self.model |= dict.fromkeys(keys, self.version)
        return self.version

    def _create(self, spark: Spark) -> None:
        spark.query(
            f"""CREATE EXTERNAL TABLE {self.name(spark)} ({COLUMNS}) PARTITIONED BY (part int)
            STORED AS {self.storage} LOCATION '{self.location}'"""
        )

    def _insert(self, spark: Spark, keys: range, files: int = 1) -> None:
        rows = select(keys, self._next_version(keys), files)
        spark.query(f"INSERT INTO {self.name(spark)} {rows}")

    def load(self, spark: Spark) -> None:
        self._create(spark)
        self._insert(spark, range(ROWS), files=2)

    def _new_keys(self) -> range:
        """Some for partition 0, which is all that a Hive table's changes touch."""
        first = ROWS * (self.version + 1)
        return range(first, first + ROWS // 10, PARTS)

    def insert(self, spark: Spark) -> None:
        self._insert(spark, self._new_keys())

    def _empty_first_partition(self) -> None:
        self.model = {key: v for key, v in self.model.items() if key % PARTS}

    def overwrite(self, spark: Spark) -> None:
        keys = range(0, ROWS, PARTS)
        self._empty_first_partition()
        spark.query(
            f"""INSERT OVERWRITE {self.name(spark)} PARTITION (part = 0)
            SELECT id, version, payload FROM ({select(keys, self._next_version(keys))})"""
        )


class Text(Table):
    """Its files change under their old names, which no engine's writer does."""

    changes = ("append", "rewrite")

    def _write(self, write: Callable[[str, bytes], None], keys: Sequence[int]) -> None:
        version = self._next_version(keys)
        lines = (f"{key}\x01{version}\x01{payload(key, version)}\n" for key in keys)
        path = f"{urlsplit(self.location).path}/part={keys[0] % PARTS}/data"
        write(path, "".join(lines).encode())

    def load(self, spark: Spark) -> None:
        self._create(spark)
        for part in range(PARTS):
            spark.query(f"ALTER TABLE {self.name(spark)} ADD PARTITION (part = {part})")
            self._write(self.origin.write, range(part, ROWS, PARTS))

    def rewrite(self, _: Spark) -> None:
        """The same name and the same length."""
        self._write(self.origin.write, [key for key in self.model if key % PARTS == 0])

    def append(self, _: Spark) -> None:
        self._write(self.origin.append, self._new_keys())


class Transactional(Table, ABC):
    changes = ("upsert", "compact", "overwrite")
    has_snapshots = True
    compaction: str

    @abstractmethod
    def _properties(self, spark: Spark) -> dict[str, str]: ...

    def _create(self, spark: Spark) -> None:
        properties = ", ".join(
            f"'{k}' = '{v}'" for k, v in self._properties(spark).items()
        )
        spark.query(
            f"""CREATE TABLE {self.name(spark)} ({COLUMNS}, part int) USING {self.catalog}
            PARTITIONED BY (part) LOCATION '{self.location}' TBLPROPERTIES ({properties})"""
        )

    def upsert(self, spark: Spark) -> None:
        """Replaces a tenth of the first rows, in every partition, and adds as many."""
        keys = range(ROWS - ROWS // 10, ROWS + ROWS // 10)
        spark.query(
            f"""MERGE INTO {self.name(spark)} t USING ({select(keys, self._next_version(keys))}) s
            ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
        )

    def compact(self, spark: Spark) -> None:
        files = f"{self.location}/{{,data/}}part=*/*.parquet"
        count = f"SELECT count(*) FROM binaryFile.`{files}`"
        before = spark.query(count)
        spark.query(self.compaction.format(f"default.{self.short_name}"))
        expect(spark.query(count) > before, "the compaction wrote no file")


class HudiCopyOnWrite(Transactional):
    catalog = "hudi"
    compaction = "CALL run_clustering(table => '{}')"

    def _properties(self, spark: Spark) -> dict[str, str]:
        properties = {
            "type": "cow",
            "primaryKey": "id",
            "preCombineField": "version",
            "hoodie.datasource.overwrite.mode": "dynamic",
        }
        if spark.version == "3.5":
            # Hudi 0.15 reads that table with an HBase that fails on Hadoop 3's own streams.
            properties["hoodie.metadata.enable"] = "false"
        return properties


class HudiMergeOnRead(HudiCopyOnWrite):
    compaction = """CALL run_compaction(op => 'run', table => '{}',
        options => 'hoodie.compact.inline.max.delta.commits=1')"""

    def _properties(self, spark: Spark) -> dict[str, str]:
        # Small files would be rewritten, and leave no logs.
        own = {"type": "mor", "hoodie.parquet.small.file.limit": "0"}
        return super()._properties(spark) | own


class Iceberg(Transactional):
    catalog = "iceberg"
    compaction = """CALL iceberg.system.rewrite_data_files(table => '{}',
        options => map('rewrite-all', 'true'))"""

    def _properties(self, spark: Spark) -> dict[str, str]:
        mode = "copy-on-write" if "copy-on-write" in self.notes else "merge-on-read"
        return {"format-version": "2", "write.merge.mode": mode}

    def name(self, engine: Engine) -> str:
        return f"iceberg.default.{self.short_name}"


class Delta(Transactional):
    catalog = "delta"
    compaction = "OPTIMIZE {}"

    def _properties(self, spark: Spark) -> dict[str, str]:
        # So that readers meet a checkpoint, and `_last_checkpoint` is replaced.
        return {"delta.checkpointInterval": "2"}


# By the names in the manual's table.
KINDS: dict[str, tuple[type[Table], str]] = {
    "Hive Parquet": (Table, "PARQUET"),
    "Hive ORC": (Table, "ORC"),
    "Hive text": (Text, "TEXTFILE"),
    "Hudi copy-on-write": (HudiCopyOnWrite, ""),
    "Hudi merge-on-read": (HudiMergeOnRead, ""),
    "Iceberg": (Iceberg, ""),
    "Delta": (Delta, ""),
}

EXTENSIONS = (
    "io.delta.sql.DeltaSparkSessionExtension",
    "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
)
SPARK_SETTINGS = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.extensions": ",".join(EXTENSIONS),
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.iceberg.type": "hive",
    "spark.sql.catalog.iceberg.cache-enabled": "false",
    # It would hide the reads of delete files, until some later garbage collection.
    "spark.sql.iceberg.executor-cache.enabled": "false",
    # The metastore has no tables for locks.
    "spark.hadoop.iceberg.engine.hive.lock-enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
}
