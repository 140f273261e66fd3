"""The manual's recipes for Spark's less usual setups."""

from contextlib import closing

import install
import recipes
from pair import Pair
from query_engines import Spark
from testbed import Testbed


def isolated_hive_client(testbed: Testbed, plain: Spark) -> None:
    """With Hadoop's cache of file systems off, that client loads the jar's class itself."""
    jars = install.spark_home(testbed.site.work, plain.version) / "jars"
    settings = {
        "spark.sql.hive.metastore.jars": "path",
        "spark.sql.hive.metastore.jars.path": f"{jars.as_uri()}/*.jar",
        "spark.hadoop.fs.hdfs.impl.disable.cache": "true",
        **testbed.recipe(),
        **recipes.settings("An isolated Hive client"),
    }
    with closing(testbed.spark("isolated", plain.version, settings)) as cached:
        table = testbed.table("Hive Parquet", testbed.hdfs)
        table.load(cached)
        Pair(plain, cached, plain, testbed.server, table).compare("load")


def view_fs(testbed: Testbed, plain: Spark, cached: Spark) -> None:
    """`viewfs://` needs no more than the usual recipe, and mounts over `hdfs://` do."""
    table = testbed.table("Hive Parquet", testbed.hdfs)
    table.load(plain)

    def read(spark: Spark, scheme: str) -> None:
        # A temporary view, as the metastore does not know the mount table.
        path = f"{scheme}://lake/mounted/{table.short_name}"
        spark.query(
            f"CREATE TEMPORARY VIEW mounted USING parquet OPTIONS (path '{path}')"
        )
        table.views[spark] = "mounted"
        Pair(plain, spark, plain, testbed.server, table).compare(f"mount at {path}")

    read(cached, "viewfs")
    settings = testbed.recipe() | recipes.settings("ViewFs")
    with closing(testbed.spark("mounted", plain.version, settings)) as mounted:
        read(mounted, "hdfs")
