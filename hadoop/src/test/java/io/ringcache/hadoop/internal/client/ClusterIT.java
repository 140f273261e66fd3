package io.ringcache.hadoop.internal.client;

import static io.ringcache.hadoop.testkit.TestSupport.counter;
import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** Three real servers on a static list, of which the jar is told one. */
public class ClusterIT {
  private static final int STRIPE_BYTES = 384 << 10;
  private static final byte[] CONTENT = randomBytes((8 << 20) + 3, 9);

  private final List<Server> servers = new ArrayList<>();
  private Path path;

  @Before
  public void startServers() throws Exception {
    List<String> addresses = new ArrayList<>();
    for (String host : List.of("127.8.0.1", "127.8.0.2", "127.8.0.3")) {
      try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName(host))) {
        addresses.add(host + ":" + free.getLocalPort());
      }
    }
    for (String address : addresses) {
      Server server = new Server("{\"deny\": [\"/cluster/cold\"]}", "--page-size=128KiB",
          "--stripe-size=" + STRIPE_BYTES, "--cluster=" + String.join(",", addresses),
          "--node-id=n" + servers.size(), "--memory=64MiB").at(address);
      server.before();
      servers.add(server);
    }
    for (Server server : servers) {
      eventually("all are up", () -> server.metric("ringcache_cluster_members{state=\"up") == 3);
    }
    path = Hdfs.write(Hdfs.direct(), "/cluster/f", CONTENT);
  }

  @After
  public void stopServers() {
    servers.forEach(Server::after);
  }

  private long fetched(int server) throws IOException {
    return servers.get(server).metric("ringcache_origin_bytes_total");
  }

  private long bytesOn(int server, BlockLocation[] blocks) throws IOException {
    long bytes = 0;
    for (BlockLocation block : blocks) {
      assertThat(block.getHosts()).hasSize(1);
      bytes += block.getHosts()[0].equals("127.8.0." + (server + 1)) ? block.getLength() : 0;
    }
    return bytes;
  }

  private static void assertReads(FSDataInputStream in) throws IOException {
    in.seek(0);
    assertArrayEquals(CONTENT, in.readAllBytes());
  }

  @Test
  public void stripesAreCachedOnceWhereTheLocationsSayAndWhereRustLooks() throws Exception {
    Path cold = Hdfs.write(Hdfs.direct(), "/cluster/cold", CONTENT);
    try (FileSystem fs = servers.get(0).newFileSystem()) {
      BlockLocation[] blocks = fs.listLocatedStatus(path).next().getBlockLocations();
      BlockLocation[] asked = fs.getFileBlockLocations(fs.getFileStatus(path), 0, CONTENT.length);
      assertThat(Arrays.toString(asked)).isEqualTo(Arrays.toString(blocks));
      try (FSDataInputStream in = fs.open(path)) {
        assertReads(in);
        TestSupport.readEveryWay(in, CONTENT, 5, 60);
      }
      Process cat = new ProcessBuilder(System.getProperty("ringcache.binary"), "cat", "/cluster/f",
          "--server", servers.get(2).address()).start();
      assertArrayEquals(CONTENT, cat.getInputStream().readAllBytes());
      for (int server = 0; server < servers.size(); server++) {
        assertThat(fetched(server)).isPositive().isEqualTo(bytesOn(server, blocks));
      }
      assertThat(Arrays.toString(fs.getFileBlockLocations(cold, 0, 1))).doesNotContain("127.8.");
    }
    Configuration apart = servers.get(0).conf();
    apart.set(Settings.AFFINITY, "None");
    try (FileSystem fs = FileSystem.newInstance(Hdfs.URI_OF_ROOT, apart)) {
      assertThat(Arrays.toString(fs.getFileBlockLocations(path, 0, 1))).doesNotContain("127.8.");
    }
  }

  /** Only the host's own node can tell who such a caller is. */
  @Test
  public void aCallerWithOnlyHdfsCredentialsStaysWithItsOwnNode() throws Exception {
    UserGroupInformation job = UserGroupInformation.createRemoteUser("ana");
    try (FileSystem direct = Hdfs.as("ana", Hdfs.conf())) {
      job.addToken(direct.getDelegationToken("yarn"));
    }
    try (FileSystem fs = Hdfs.as(job, servers.get(1).conf())) {
      assertThat(Arrays.toString(fs.getFileBlockLocations(path, 0, 1))).contains("127.8.");
      assertArrayEquals(CONTENT, TestSupport.readAll(fs, path, true));
    }
    assertThat(List.of(fetched(0), fetched(1), fetched(2)))
        .containsExactly(0L, (long) CONTENT.length, 0L);
  }

  /** A frozen process is as silent as a lost rack, and waiting for either would take an hour. */
  @Test
  public void aLostRackIsLearntOfWithoutWaitingForItsNodes() throws Exception {
    Configuration conf = servers.get(0).conf();
    conf.set(Settings.TIMEOUT, "1h");
    conf.set(Settings.STALL_TIMEOUT, "1h");
    Cluster cluster = CacheClient.of(new Settings(conf, false)).cluster;
    Callable<List<String>> up = () -> cluster.ring().members.stream().filter(member -> member.up)
        .map(member -> member.id).toList();
    try (FileSystem fs = FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf)) {
      assertArrayEquals(CONTENT, TestSupport.readAll(fs, path, true));
      assertThat(up.call()).hasSize(3);
      servers.get(0).signal("STOP");
      servers.get(1).signal("STOP");
      eventually("only the third node is up", () -> up.call().equals(List.of("n2")));
      assertArrayEquals(CONTENT, TestSupport.readAll(fs, path, true));
      assertThat(fetched(2)).isEqualTo(CONTENT.length);
    }
  }

  @Test
  public void aStreamGoesToReplicasAndOnlyThenToHdfs() throws Exception {
    Configuration conf = servers.get(0).conf();
    conf.set(Settings.TIMEOUT, "5s");
    try (FileSystem fs = FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf);
        FSDataInputStream in = fs.open(path)) {
      assertReads(in);
      servers.get(0).kill();
      assertReads(in);
      assertThat(fetched(1) + fetched(2)).isEqualTo(CONTENT.length);
      servers.get(1).signal("STOP");
      assertReads(in);
      assertThat(fetched(2)).isEqualTo(CONTENT.length);
      assertThat(counter(in, "ringcache_fallback_bytes")).isZero();
      servers.get(2).kill();
      assertReads(in);
      assertThat(counter(in, "ringcache_fallback_bytes")).isPositive();

      servers.get(0).start();
      eventually("the node is used again", () -> {
        fs.open(path).close();
        return servers.get(0).metric("ringcache_open_seconds_count") > 0;
      });
    }
  }
}
