package minicluster;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.crypto.key.KeyProviderFactory;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.SafeModeAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.RollingUpgradeAction;
import org.apache.hadoop.hdfs.qjournal.MiniJournalCluster;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockManager;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockManagerTestUtil;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.EditLogFileOutputStream;
import org.apache.hadoop.metrics2.AbstractMetric;
import org.apache.hadoop.metrics2.impl.MetricsCollectorImpl;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** NameNodes, JournalNodes and DataNodes in this process, and the client settings for them. */
final class Cluster {
  static final String ENCRYPTION_KEY = "test-key";
  private static final String NAMESERVICE = "mini";
  private static final int JOURNAL_CACHE_BYTES = 256 << 10;

  private final MiniDFSCluster nodes;
  private final DistributedFileSystem fileSystem;
  private final List<MiniDFSCluster.DataNodeProperties> stopped = new ArrayList<>();
  private final Path data;
  private final boolean ha;
  private int active;

  Cluster(Path state, boolean ha, boolean kerberos, int dataNodes, List<String> overrides)
      throws Exception {
    this.ha = ha;
    data = Files.createDirectories(state.resolve("data"));
    Configuration server = serverSettings(data);
    if (kerberos) {
      Security.configureServers(server, state.resolve("kdc"));
    }
    override(server, overrides);
    if (kerberos) {
      Security.logIn(server);
    }
    createEncryptionKey(server, data);
    EditLogFileOutputStream.setShouldSkipFsyncForTesting(true);
    DefaultMetricsSystem.setMiniClusterMode(true);

    MiniDFSCluster.Builder builder =
        new MiniDFSCluster.Builder(server).numDataNodes(dataNodes).storagesPerDatanode(1)
            .checkDataNodeHostConfig(true);
    // With Kerberos, JournalNodes would need SPNEGO, so the NameNodes share a directory.
    if (ha && !kerberos) {
      MiniJournalCluster journals = new MiniJournalCluster.Builder(server)
          .baseDir(data.resolve("journals").toString()).build();
      server.set("dfs.namenode.shared.edits.dir",
          journals.getQuorumJournalURI(NAMESERVICE).toString());
      builder.manageNameDfsSharedDirs(false);
    }
    if (ha) {
      builder.nnTopology(new MiniDFSNNTopology().addNameservice(
          new MiniDFSNNTopology.NSConf(NAMESERVICE)
              .addNN(new MiniDFSNNTopology.NNConf("nn0"))
              .addNN(new MiniDFSNNTopology.NNConf("nn1"))));
    }
    nodes = builder.build();
    nodes.waitActive();
    if (ha) {
      activate(0);
    }

    Configuration client = clientSettings();
    if (kerberos) {
      Security.configureClient(client);
    }
    override(client, overrides);
    save(client, Files.createDirectories(state.resolve("conf")));
    Configuration own = new HdfsConfiguration();
    client.forEach(setting -> own.set(setting.getKey(), setting.getValue()));
    if (kerberos) {
      Security.useOwnResolver(own);
    }
    fileSystem = (DistributedFileSystem) FileSystem.newInstance(own);
    fileSystem.enableErasureCodingPolicy("RS-3-2-1024k");
    fileSystem.enableErasureCodingPolicy("XOR-2-1-1024k");
    org.apache.hadoop.fs.Path tmp = new org.apache.hadoop.fs.Path("/tmp");
    fileSystem.mkdirs(tmp);
    fileSystem.setPermission(tmp, new FsPermission("1777"));
  }

  private static Configuration serverSettings(Path data) {
    Configuration conf = new HdfsConfiguration();
    conf.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, data.resolve("dfs").toString());
    conf.set("hadoop.tmp.dir", data.resolve("tmp").toString());
    conf.set("dfs.journalnode.rpc-bind-host", "127.0.0.1");
    conf.set("dfs.journalnode.http-bind-host", "127.0.0.1");
    conf.setBoolean("dfs.journalnode.enable.sync", false);
    conf.setBoolean("dfs.ha.tail-edits.in-progress", true);
    conf.set("dfs.ha.tail-edits.period", "2s");
    conf.setInt("dfs.journalnode.edit-cache-size.bytes", JOURNAL_CACHE_BYTES);
    conf.set("dfs.namenode.audit.loggers", Audit.class.getName());
    // A Router acts for its callers.
    conf.set("hadoop.proxyuser." + System.getProperty("user.name") + ".hosts", "127.0.0.1");
    conf.set("hadoop.proxyuser." + System.getProperty("user.name") + ".users", "*");
    conf.setBoolean("dfs.namenode.acls.enabled", true);
    conf.setInt("dfs.namenode.fs-limits.min-block-size", 512);
    // A striped write needs every DataNode, however busy.
    conf.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    conf.setInt("dfs.namenode.safemode.extension", 0);
    conf.setInt("dfs.block.scanner.volume.bytes.per.second", 0);
    conf.setInt("dfs.datanode.directoryscan.interval", -1);
    conf.set("dfs.datanode.hostname", "127.0.0.1");
    conf.setInt("dfs.datanode.handler.count", 2);
    // Test users have no Unix account, and looking one up forks a shell.
    conf.set("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping");
    return conf;
  }

  private static void createEncryptionKey(Configuration conf, Path data) throws Exception {
    String uri = "jceks://file" + data.resolve("keys.jceks").toUri().getRawPath();
    conf.set("hadoop.security.key.provider.path", uri);
    KeyProvider keys = KeyProviderFactory.get(java.net.URI.create(uri), conf);
    keys.createKey(ENCRYPTION_KEY, new KeyProvider.Options(conf));
    keys.flush();
  }

  private Configuration clientSettings() {
    Configuration conf = new Configuration(false);
    conf.set("fs.defaultFS", uri());
    conf.setInt("dfs.replication", 1);
    // Closing a file polls the NameNode, by default after 400 ms.
    conf.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 10);
    conf.setInt("dfs.client.block.write.locateFollowingBlock.retries", 12);
    if (ha) {
      conf.set("dfs.nameservices", NAMESERVICE);
      conf.set("dfs.ha.namenodes." + NAMESERVICE, "nn0,nn1");
      for (int index = 0; index < 2; index++) {
        conf.set("dfs.namenode.rpc-address." + NAMESERVICE + ".nn" + index, address(index));
      }
      conf.set("dfs.client.failover.proxy.provider." + NAMESERVICE,
          "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider");
    }
    return conf;
  }

  private static void override(Configuration conf, List<String> settings) {
    for (String setting : settings) {
      String[] parts = setting.split("=", 2);
      conf.set(parts[0], parts[1]);
    }
  }

  private static void save(Configuration client, Path directory) throws IOException {
    Configuration core = new Configuration(false);
    Configuration hdfs = new Configuration(false);
    client.forEach(setting -> (setting.getKey().startsWith("dfs.") ? hdfs : core)
        .set(setting.getKey(), setting.getValue()));
    try (OutputStream coreFile = Files.newOutputStream(directory.resolve("core-site.xml"));
        OutputStream hdfsFile = Files.newOutputStream(directory.resolve("hdfs-site.xml"))) {
      core.writeXml(coreFile);
      hdfs.writeXml(hdfsFile);
    }
  }

  String uri() {
    return "hdfs://" + (ha ? NAMESERVICE : address(0));
  }

  DistributedFileSystem fileSystem() {
    return fileSystem;
  }

  private String address(int nameNode) {
    return "127.0.0.1:" + nodes.getNameNodePort(nameNode);
  }

  /** RPC addresses, the active one first. */
  synchronized List<String> nameNodes() {
    return ha ? List.of(address(active), address(1 - active)) : List.of(address(0));
  }

  /** Where the active NameNode serves WebHDFS. */
  synchronized String httpAddress() {
    return "127.0.0.1:" + nodes.getNameNode(active).getHttpAddress().getPort();
  }

  synchronized void failover() throws IOException {
    if (!ha) {
      throw new IOException("there is only one NameNode: start the cluster with --ha");
    }
    nodes.transitionToStandby(active);
    activate(1 - active);
  }

  private void activate(int nameNode) throws IOException {
    nodes.transitionToActive(nameNode);
    active = nameNode;
    // DataNodes learn who is active from a heartbeat, and it deletes nothing until they report.
    nodes.triggerHeartbeats();
    nodes.triggerBlockReports();
  }

  /** Makes every edit so far unreadable, as retention does in time. */
  synchronized void purgeEdits() throws Exception {
    // JournalNodes would go on serving them from memory.
    byte[] filler = new byte[16_000];
    for (int bytes = 0; bytes <= JOURNAL_CACHE_BYTES; bytes += filler.length) {
      fileSystem.setXAttr(new org.apache.hadoop.fs.Path("/tmp"), "user.filler", filler);
    }
    long segment = nodes.getNameNodeRpc(active).rollEditLog().getCurSegmentTxId();
    while (ha && nodes.getNameNode(1 - active).getFSImage().getLastAppliedTxId() < segment - 1) {
      nodes.getNamesystem(1 - active).getEditLogTailer().doTailEdits();
    }
    nodes.getNameNode(active).getFSImage().getEditLog().purgeLogsOlderThan(segment);
  }

  /** Begins a rolling upgrade, on a cluster with one NameNode. */
  synchronized void prepareUpgrade() throws IOException {
    fileSystem.setSafeMode(SafeModeAction.ENTER);
    fileSystem.rollingUpgrade(RollingUpgradeAction.PREPARE);
    fileSystem.setSafeMode(SafeModeAction.LEAVE);
  }

  /** Goes back to before the upgrade, on a cluster with one DataNode that was empty then. */
  synchronized void rollBack() throws Exception {
    MiniDFSCluster.DataNodeProperties node = nodes.stopDataNode(0);
    nodes.restartNameNode("-rollingUpgrade", "rollback");
    node.setDnArgs("-rollback");
    nodes.restartDataNode(node, true);
    nodes.waitActive();
    // Their ids cannot be written again until the DataNode has dropped the forgotten blocks.
    String pool = nodes.getNamesystem().getBlockPoolId();
    while (!nodes.getDataNodes().get(0).getFSDataset().getFinalizedBlocks(pool).isEmpty()) {
      nodes.triggerBlockReports();
      dropDeletedBlocks();
    }
  }

  synchronized void setBlockTokenLifetime(long millis) {
    nodes.getNamesystem(active).getBlockManager().getBlockTokenSecretManager()
        .setTokenLifetime(millis);
  }

  synchronized String startRouter(String directory) throws Exception {
    return Federation.startRouter(nameNodes().get(0), directory, data);
  }

  /** Hands out pending block recoveries now, not at the next heartbeat. */
  synchronized void heartbeat() throws IOException {
    nodes.triggerHeartbeats();
  }

  /** Returns once the DataNodes have dropped the blocks of deleted files. */
  synchronized void dropDeletedBlocks() throws Exception {
    BlockManager blocks = nodes.getNamesystem(active).getBlockManager();
    BlockManagerTestUtil.waitForMarkedDeleteQueueIsEmpty(blocks);
    for (int round = 0; round < nodes.getDataNodes().size(); round++) {
      BlockManagerTestUtil.computeInvalidationWork(blocks);
    }
    // The second heartbeat follows the commands that the first one brought.
    nodes.triggerHeartbeats();
    nodes.triggerHeartbeats();
    nodes.waitForDNDeletions();
  }

  synchronized void stopDataNode(String address) throws IOException {
    MiniDFSCluster.DataNodeProperties node = nodes.stopDataNode(address);
    if (node == null) {
      throw new IOException("no DataNode is running at " + address);
    }
    stopped.add(node);
  }

  /** They come back on new ports, so block locations from before are stale. */
  synchronized void restartStoppedDataNodes() throws Exception {
    if (stopped.isEmpty()) {
      return;
    }
    while (!stopped.isEmpty()) {
      nodes.restartDataNode(stopped.remove(0), false);
    }
    for (DataNode node : nodes.getDataNodes()) {
      nodes.waitDatanodeFullyStarted(node, 60_000);
    }
    nodes.triggerHeartbeats();
    nodes.triggerBlockReports();
  }

  synchronized long dataNodeBytesRead() {
    return nodes.getDataNodes().stream()
        .mapToLong(node -> metrics(node.getMetrics().name()).get("BytesRead")).sum();
  }

  /** Calls answered by all NameNodes, keyed by method, such as getBlockLocations. */
  synchronized Map<String, Long> nameNodeCalls() {
    Map<String, Long> calls = new TreeMap<>();
    for (int index = 0; index < nodes.getNumNameNodes(); index++) {
      metrics("RpcDetailedActivityForPort" + nodes.getNameNodePort(index)).forEach((name, n) -> {
        if (name.endsWith("NumOps") && !name.startsWith("Overall") && n > 0) {
          String method = name.substring(1, name.length() - "NumOps".length());
          calls.merge(Character.toLowerCase(name.charAt(0)) + method, n, Long::sum);
        }
      });
    }
    return calls;
  }

  private static Map<String, Long> metrics(String source) {
    MetricsCollectorImpl collector = new MetricsCollectorImpl();
    DefaultMetricsSystem.instance().getSource(source).getMetrics(collector, true);
    Map<String, Long> values = new TreeMap<>();
    for (AbstractMetric metric : collector.getRecords().get(0).metrics()) {
      values.put(metric.name(), metric.value().longValue());
    }
    return values;
  }
}
