package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.client.OpenChecks;
import io.ringcache.hadoop.internal.client.RingLocations;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.HadoopVersion;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Affinity;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.hdfs.Caller;
import io.ringcache.hadoop.internal.hdfs.NameNodeInterceptor;
import io.ringcache.hadoop.internal.hdfs.NameNodes;
import io.ringcache.hadoop.internal.hdfs.OriginVerifier;
import io.ringcache.hadoop.internal.hdfs.OwnWrites;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Welcome;
import io.ringcache.hadoop.internal.stream.BypassStream;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.internal.stream.Hadoop3InputStream;
import io.ringcache.hadoop.internal.stream.HdfsFallback;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.security.UserGroupInformation;

/** One file system's use of the cache: who it reads as, and through which servers. */
public final class CacheAdapter {
  /** HDFS's own limit, which keeps an Open well within a frame. */
  private static final int MAX_PATH_CHARS = 8000;

  private final String origin;
  private final FileSystem.Statistics statistics;
  private final UserGroupInformation ugi;
  private final NameNodes nameNodes;
  private final String tokenService;
  private final OriginVerifier verifier;
  private final Settings authenticatedSettings;
  /** Replaced by one that verifies its servers, for good, once HDFS authenticates the caller. */
  private volatile CacheClient client;

  /** Throws an IllegalArgumentException for unusable settings. */
  public CacheAdapter(URI uri, Configuration conf, DFSClient hdfs, FileSystem.Statistics statistics)
      throws IOException, ReflectiveOperationException {
    this.origin = "hdfs://" + uri.getAuthority();
    this.statistics = statistics;
    // HDFS acts for whoever made the file system, whichever thread uses it later.
    ugi = UserGroupInformation.getCurrentUser();
    nameNodes = new NameNodes(uri, conf);
    tokenService = hdfs.getCanonicalServiceName();
    verifier =
        new OriginVerifier(nameNodes, path -> hdfs.getLocatedBlocks(path, 0), System::nanoTime);
    authenticatedSettings = new Settings(conf, true);
    client = CacheClient.of(new Settings(conf, UserGroupInformation.isSecurityEnabled()));
    NameNodeInterceptor.install(hdfs);
  }

  /** Through the cache if it serves the file, and otherwise by {@code inHdfs}. */
  public FSDataInputStream open(String path, NameNodeInterceptor.Open inHdfs) throws IOException {
    Target target = null;
    try {
      Caller caller = caller();
      target = new Target(caller.user, origin, path, caller.context);
      return new FSDataInputStream(openCached(caller, target, inHdfs));
    } catch (CacheException e) {
      client.fallbacks.count(e.reason());
      if (e.reason() == Cause.WRONG_CLUSTER || e.reason() == Cause.UNKNOWN_USER) {
        Log.warnOnce(origin + e.reason(), "Reading " + path + " from HDFS: " + e.getMessage());
      }
      Log.LOG.fine(() -> "Reading " + path + " from HDFS: " + e.getMessage());
      return BypassStream.of(inHdfs.run(), target,
          e.reason() == Cause.NOT_CACHED ? client.bypassReporter(target) : null);
    }
  }

  public CachedInputStream openCached(String path, NameNodeInterceptor.Open inHdfs)
      throws CacheException, IOException {
    Caller caller = caller();
    return openCached(caller, new Target(caller.user, origin, path, caller.context), inHdfs);
  }

  private CachedInputStream openCached(Caller caller, Target target,
      NameNodeInterceptor.Open inHdfs) throws CacheException, IOException {
    if (target.path.length() > MAX_PATH_CHARS || !target.path.startsWith("/")) {
      throw new CacheException(Cause.INVALID_PATH, "the path is too long, or empty");
    }
    CachedFile file = new CachedFile(client, target, new OpenChecks() {
      @Override
      public boolean mayHaveChanged(long withinMs) {
        return OwnWrites.mayHaveChanged(target.path, withinMs);
      }

      @Override
      public void verify(Welcome server, Opened opened)
          throws CacheException, InterruptedIOException {
        verifier.verify(caller, target.path, server, opened);
      }
    });
    statistics.incrementReadOps(1);
    HdfsFallback.Opener opener = blocks -> NameNodeInterceptor.withBlocks(blocks, inHdfs);
    return HadoopVersion.HAS_IO_STATISTICS
        ? Hadoop3InputStream.of(file, opener, statistics)
        : new CachedInputStream(file, opener, statistics);
  }

  private Caller caller() throws CacheException {
    Caller caller = Caller.of(ugi, nameNodes, tokenService);
    if (caller.isAuthenticated && !client.settings.verifiesServer) {
      client = CacheClient.of(authenticatedSettings);
    }
    return caller;
  }

  /** Where a scheduler should place the readers of these blocks. */
  public BlockLocation[] locate(String path, BlockLocation[] blocks) throws IOException {
    try {
      Target target = new Target(caller().user, origin, path);
      return client.settings.affinity == Affinity.SOFT
          ? RingLocations.of(client.cluster, target, blocks) : blocks;
    } catch (CacheException e) {
      return blocks;
    }
  }

  public void reportFallbacks() {
    client.reportFallbacks();
  }
}
