package io.ringcache.hadoop.internal.hdfs;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.protocol.LastBlock;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Welcome;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;

/**
 * Makes sure that a server reads the caller's own cluster, as the caller. Names prove nothing: two
 * clusters can share a nameservice, and a clone shares block pools and block ids too. So the
 * caller's NameNode is asked about a file that the server has opened, and must give the same last
 * block and a DataNode in common.
 *
 * <p>That holds for the block pool if both sides call the same NameNodes. Otherwise one side may be
 * a Router that maps other paths elsewhere, and it holds only for the directory.
 */
public final class OriginVerifier {
  /** Bounds how long a change of DNS, or a cancelled token, goes unnoticed. */
  static final long VALID_NS = SECONDS.toNanos(60);

  private static final int MAX_ENTRIES = 16_384;
  /** When each was verified. Shared, since some engines make a file system for every open. */
  private static final Map<List<Object>, Long> VERIFIED = new ConcurrentHashMap<>();

  private final NameNodes nameNodes;
  private final BlockLocator locator;
  private final LongSupplier clockNs;

  /** Asks the caller's own NameNode. */
  public interface BlockLocator {
    LocatedBlocks locate(String path) throws IOException;
  }

  public OriginVerifier(NameNodes nameNodes, BlockLocator locator, LongSupplier clockNs) {
    this.nameNodes = nameNodes;
    this.locator = locator;
    this.clockNs = clockNs;
  }

  public void verify(Caller caller, String path, Welcome server, Opened opened)
      throws CacheException, InterruptedIOException {
    if (opened.lastBlock == null) {
      throw new CacheException(Cause.UNSUPPORTED, "the server does not read this path from HDFS");
    }
    List<String> theirs = server.nameNodes(nameNodes.fileSystem);
    List<Object> pool = Arrays.asList(nameNodes.toString(), caller.identity,
        theirs.isEmpty() ? server.nodeId : theirs, opened.lastBlock.pool);
    List<Object> directory = Arrays.asList(pool, path.substring(0, path.lastIndexOf('/')));
    // An empty file has no block by which to tell its cluster.
    if (opened.length > 0 && (isVerified(pool) || isVerified(directory))) {
      return;
    }
    LocatedBlocks own = locate(path);
    LocatedBlocks served = LocatedBlocksCodec.decode(opened);
    compare(own, opened, served);
    if (opened.length > 0) {
      caller.verifyAgainst(own.getLastLocatedBlock());
      if (VERIFIED.size() >= MAX_ENTRIES) {
        VERIFIED.clear();
      }
      boolean sameNameNodes = served != null && nameNodes.includeAnyOf(theirs);
      VERIFIED.put(sameNameNodes ? pool : directory, clockNs.getAsLong());
    }
  }

  private boolean isVerified(List<Object> scope) {
    Long atNs = VERIFIED.get(scope);
    return atNs != null && clockNs.getAsLong() - atNs < VALID_NS;
  }

  private LocatedBlocks locate(String path) throws CacheException, InterruptedIOException {
    try {
      LocatedBlocks blocks = locator.locate(path);
      if (blocks == null || blocks.isUnderConstruction()) {
        throw new CacheException(Cause.UNVERIFIED, "in HDFS it is no closed file");
      }
      return blocks;
    } catch (IOException e) {
      Interrupts.check();
      throw new CacheException(Cause.UNVERIFIED, "the server opened it, but HDFS says " + e);
    }
  }

  /** {@code served} may be null. */
  private void compare(LocatedBlocks own, Opened opened, LocatedBlocks served)
      throws CacheException {
    LastBlock last = LocatedBlocksCodec.lastBlock(own.getLastLocatedBlock());
    long length = LocatedBlocksCodec.length(own);
    boolean bothHaveBlocks = length > 0 && opened.length > 0;
    if (bothHaveBlocks && !last.pool.equals(opened.lastBlock.pool)) {
      throw wrongCluster("its block pool is " + opened.lastBlock.pool + ", not " + last.pool);
    }
    if (length != opened.length || bothHaveBlocks && !last.equals(opened.lastBlock)) {
      throw new CacheException(Cause.UNVERIFIED,
          "the server and HDFS disagree about its length or last block");
    }
    if (bothHaveBlocks && served != null && Collections.disjoint(
        LocatedBlocksCodec.dataNodes(own), LocatedBlocksCodec.dataNodes(served))) {
      throw wrongCluster("it finds the same blocks on other DataNodes");
    }
  }

  private CacheException wrongCluster(String evidence) {
    return new CacheException(Cause.WRONG_CLUSTER, "the server's " + nameNodes.fileSystem
        + " is another cluster than this JVM's: " + evidence
        + ". Restart the server with this JVM's HADOOP_CONF_DIR");
  }
}
