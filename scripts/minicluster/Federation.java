package minicluster;

import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.federation.router.Router;
import org.apache.hadoop.hdfs.server.federation.store.MountTableStore;
import org.apache.hadoop.hdfs.server.federation.store.StateStoreService;
import org.apache.hadoop.hdfs.server.federation.store.driver.impl.StateStoreFileImpl;
import org.apache.hadoop.hdfs.server.federation.store.protocol.AddMountTableEntryRequest;
import org.apache.hadoop.hdfs.server.federation.store.records.MountTable;

/** A Router in front of the cluster. It has no default nameservice, and so knows only its mount. */
final class Federation {
  private static final String NAMESERVICE = "behind";

  private Federation() {
  }

  /** Returns the address of a new Router that has {@code directory} as {@code /mount}. */
  static String startRouter(String nameNode, String directory, Path data) throws Exception {
    Configuration conf = new HdfsConfiguration();
    conf.set("dfs.nameservices", NAMESERVICE);
    conf.set("dfs.nameservice.id", NAMESERVICE);
    conf.set("dfs.namenode.rpc-address." + NAMESERVICE, nameNode);
    conf.set("dfs.namenode.http-address." + NAMESERVICE, "127.0.0.1:0");
    Map<String, String> settings = Map.of(
        "rpc-address", "127.0.0.1:0",
        "rpc-bind-host", "127.0.0.1",
        "monitor.namenode", NAMESERVICE,
        "heartbeat.interval", "200",
        "cache.ttl", "200",
        "store.driver.class", StateStoreFileImpl.class.getName(),
        "store.driver.file.directory", data.resolve("router").toString());
    settings.forEach((key, value) -> conf.set("dfs.federation.router." + key, value));
    for (String part : "default.nameservice monitor.localnamenode admin http safemode".split(" ")) {
      conf.setBoolean("dfs.federation.router." + part + ".enable", false);
    }
    Router router = new Router();
    router.init(conf);
    router.start();
    StateStoreService store = router.getStateStore();
    while (!store.isDriverReady()) {
      Thread.sleep(50);
    }
    MountTable mount = MountTable.newInstance("/mount", Map.of(NAMESERVICE, directory));
    store.getRegisteredRecordStore(MountTableStore.class)
        .addMountTableEntry(AddMountTableEntryRequest.newInstance(mount));
    while (router.getNamenodeResolver().getNamespaces().isEmpty()) {
      Thread.sleep(50);
    }
    store.refreshCaches(true);
    return "127.0.0.1:" + router.getRpcServerAddress().getPort();
  }
}
