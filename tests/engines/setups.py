"""The manual's recipes for Spark's less usual setups, each in a JVM of its own."""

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
        table = testbed.table("Hive Parquet", testbed.hdfs.uri)
        table.load(cached)
        Pair(plain, cached, plain, testbed.hdfs, testbed.server, table).compare("load")


def view_fs(testbed: Testbed, plain: Spark) -> None:
    table = testbed.table("Hive Parquet", testbed.hdfs.uri)
    table.load(plain)
    link = {"spark.hadoop.fs.viewfs.mounttable.lake.link./mounted": table.root}
    for scheme, recipe in (("viewfs", {}), ("hdfs", recipes.settings("ViewFs"))):
        settings = link | testbed.recipe() | recipe
        with closing(testbed.spark(f"mounted-{scheme}", plain.version, settings)) as cached:
            # A temporary view, as the metastore does not know the mount table.
            path = f"{scheme}://lake/mounted/{table.short_name}"
            cached.query(f"CREATE TEMPORARY VIEW mounted USING parquet OPTIONS (path '{path}')")
            table.views[cached] = "mounted"
            Pair(plain, cached, plain, testbed.hdfs, testbed.server, table).compare(f"mount at {path}")
