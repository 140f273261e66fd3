package io.ringcache.hadoop.internal.hdfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Welcome;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.hdfs.protocolPB.PBHelperClient;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TestName;

/** Routers, clones and cut-overs, which a test cannot afford to build. */
public class OriginVerifierTest {
  private static final String OURS = "127.0.0.1:8020";
  private static final String OTHER = "127.0.0.2:8020";

  @Rule
  public final TestName test = new TestName();
  private final List<String> asked = new ArrayList<>();
  private LocatedBlocks own = file("BP-1", "127.0.0.1");
  private long nowNs;
  private OriginVerifier verifier;
  private Caller caller;

  @Before
  public void create() throws CacheException {
    Configuration conf = new Configuration(false);
    conf.set("dfs.client.failover.proxy.provider.lake", "any");
    conf.set("dfs.ha.namenodes.lake", "a");
    conf.set("dfs.namenode.rpc-address.lake.a", OURS);
    NameNodes nameNodes = new NameNodes(URI.create("hdfs://lake"), conf);
    verifier = new OriginVerifier(nameNodes, path -> {
      asked.add(path);
      return own;
    }, () -> nowNs);
    // What has been verified is shared by the JVM, but not between users.
    caller =
        Caller.of(UserGroupInformation.createRemoteUser(test.getMethodName()), nameNodes, null);
  }

  private static LocatedBlocks file(String pool, String dataNode) {
    DatanodeInfo node = new DatanodeInfo.DatanodeInfoBuilder()
        .setNodeID(new DatanodeID(dataNode, "host", "uuid", 9866, 1, 2, 3)).build();
    LocatedBlock block =
        new LocatedBlock(new ExtendedBlock(pool, 7, 100, 1001), new DatanodeInfo[] {node});
    return new LocatedBlocks(100, false, List.of(block), block, true, null, null);
  }

  private void open(String path, String nameNode, LocatedBlocks served) throws Exception {
    Welcome server = new Welcome(0, "n1", "", Map.of("hdfs://lake/", List.of(nameNode)), 0);
    verifier.verify(caller, path, server, new Opened(1, new byte[16], served.getFileLength(),
        LocatedBlocksCodec.lastBlock(served.getLastLocatedBlock()),
        PBHelperClient.convert(served).toByteArray(), ""));
  }

  private void assertWrongCluster(String path, String nameNode, LocatedBlocks served) {
    assertThat(assertThrows(CacheException.class, () -> open(path, nameNode, served)).reason())
        .isEqualTo(Cause.WRONG_CLUSTER);
  }

  @Test
  public void behindTheSameRouterEachPoolIsVerifiedOnce() throws Exception {
    for (String directory : List.of("/a", "/b")) {
      for (String pool : List.of("BP-1", "BP-2")) {
        own = file(pool, "127.0.0.1");
        open(directory + "/" + pool, OURS, own);
      }
    }
    assertThat(asked).containsExactly("/a/BP-1", "/a/BP-2");
  }

  @Test
  public void behindOtherAddressesEachDirectoryIsVerified() throws Exception {
    LocatedBlocks leftBehind = own;
    open("/a/1", OTHER, own);
    open("/a/2", OTHER, own);
    own = file("BP-2", "127.0.0.1");
    assertWrongCluster("/a/mounted/1", OTHER, leftBehind);
    assertThat(asked).containsExactly("/a/1", "/a/mounted/1");
  }

  @Test
  public void aServerThatMovesToACloneIsNoticedAtOnce() throws Exception {
    open("/f", OURS, own);
    assertWrongCluster("/f", OTHER, file("BP-1", "127.0.0.2"));
  }

  @Test
  public void aCutOverUnderTheSameNamesIsNoticedInTime() throws Exception {
    LocatedBlocks old = own;
    open("/f", OURS, old);
    assertWrongCluster("/f", OURS, file("BP-2", "127.0.0.1"));
    own = file("BP-1", "127.0.0.2");
    nowNs += OriginVerifier.VALID_NS;
    assertWrongCluster("/f", OURS, old);
  }

  @Test
  public void anEmptyFileProvesNothing() throws Exception {
    LocatedBlocks empty = new LocatedBlocks(0, false, List.of(), null, true, null, null);
    LocatedBlocks full = own;
    own = empty;
    open("/f", OURS, empty);
    own = full;
    assertThat(assertThrows(CacheException.class, () -> open("/f", OURS, empty)).reason())
        .isEqualTo(Cause.UNVERIFIED);
  }
}
