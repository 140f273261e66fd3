package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.client.OpenChecks;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.DirectOpen;
import io.ringcache.hadoop.internal.common.HadoopVersion;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.hdfs.Caller;
import io.ringcache.hadoop.internal.hdfs.HandleClient;
import io.ringcache.hadoop.internal.hdfs.LocatedBlocksCodec;
import io.ringcache.hadoop.internal.hdfs.NameNodeInterceptor;
import io.ringcache.hadoop.internal.hdfs.NameNodes;
import io.ringcache.hadoop.internal.hdfs.OriginVerifier;
import io.ringcache.hadoop.internal.hdfs.OwnWrites;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Welcome;
import io.ringcache.hadoop.internal.stream.CachedHdfsStream;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.internal.stream.Hadoop3InputStream;
import io.ringcache.hadoop.internal.stream.HdfsBypassStream;
import io.ringcache.hadoop.internal.stream.HdfsFallback;
import io.ringcache.hadoop.internal.stream.RangeLog;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.reflect.Constructor;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.security.UserGroupInformation;

/** Reads HDFS through the cache, as the user that the NameNode would act for. */
public final class HdfsAdapter extends CacheAdapter implements HandleClient.Cache {
  private final DFSClient hdfs;
  private final NameNodes nameNodes;
  private final String tokenService;
  private final OriginVerifier verifier;
  private final Settings authenticatedSettings;
  private final Constructor<? extends CachedHdfsStream> newStream = CachedHdfsStream.constructor();
  /** A stream on no blocks. */
  private final DFSInputStream placeholder;

  /** Throws an IllegalArgumentException for unusable settings. */
  public HdfsAdapter(URI uri, Configuration conf, DFSClient hdfs, FileSystem.Statistics statistics)
      throws IOException, ReflectiveOperationException {
    super("hdfs://" + uri.getAuthority(), conf, statistics);
    this.hdfs = hdfs;
    nameNodes = new NameNodes(uri, conf);
    tokenService = hdfs.getCanonicalServiceName();
    verifier =
        new OriginVerifier(nameNodes, path -> hdfs.getLocatedBlocks(path, 0), System::nanoTime);
    authenticatedSettings = new Settings(conf, true);
    client = CacheClient.of(new Settings(conf, UserGroupInformation.isSecurityEnabled()));
    NameNodeInterceptor.install(hdfs);
    placeholder = (DFSInputStream) NameNodeInterceptor
        .withBlocks(LocatedBlocksCodec.none(), () -> openInHdfs("/")).getWrappedStream();
  }

  private FSDataInputStream openInHdfs(String path) throws IOException {
    return hdfs.createWrappedInputStream(hdfs.open(path));
  }

  /** Through the cache if it serves the file, and otherwise by {@code inHdfs}. */
  public FSDataInputStream open(String path, DirectOpen inHdfs) throws IOException {
    try {
      return asHdfsStream(openCached(path, null, inHdfs));
    } catch (CacheException e) {
      return bypass(reportedTarget(path), e, inHdfs);
    }
  }

  @Override
  public HdfsDataInputStream open(String path, String pathInHdfs, LocatedBlocks blocks,
      HdfsDataInputStream direct) throws IOException {
    boolean isInUse = false;
    try {
      return asHdfsStream(openCached(path, blocks, () -> openInHdfs(pathInHdfs)));
    } catch (CacheException e) {
      FSDataInputStream logged = bypass(reportedTarget(path), e, () -> direct);
      isInUse = true;
      return (HdfsDataInputStream) logged;
    } finally {
      if (!isInUse) {
        direct.close();
      }
    }
  }

  /** Unless {@code required} is null, the file must still consist of those blocks. */
  public CachedInputStream openCached(String path, LocatedBlocks required, DirectOpen inHdfs)
      throws CacheException, IOException {
    checkPath(path);
    Caller caller = caller();
    Target target = new Target(caller.user, origin, path, caller.context);
    CachedFile file = new CachedFile(client, target, checks(caller, path, required, keep.isOn()));
    statistics.incrementReadOps(1);
    HdfsFallback fallback = new HdfsFallback(
        blocks -> NameNodeInterceptor.withBlocks(blocks, inHdfs),
        target, file.opened, file::countFallback);
    return HadoopVersion.HAS_IO_STATISTICS
        ? Hadoop3InputStream.of(file, fallback, statistics)
        : new CachedInputStream(file, fallback, statistics);
  }

  private OpenChecks checks(Caller caller, String path, LocatedBlocks required, boolean keeps) {
    return new OpenChecks() {
      @Override
      public boolean keeps() {
        return keeps;
      }

      @Override
      public boolean mayHaveChanged(long withinMs) {
        return OwnWrites.mayHaveChanged(path, withinMs);
      }

      @Override
      public void verify(Welcome server, Opened opened)
          throws CacheException, InterruptedIOException {
        verifier.verify(caller, path, server, opened);
        if (required != null && !LocatedBlocksCodec.describe(required, opened)) {
          throw new CacheException(Cause.FILE_CHANGED, "its path leads to other blocks by now");
        }
      }
    };
  }

  private HdfsDataInputStream asHdfsStream(CachedInputStream cached) throws CacheException {
    try {
      return newStream.newInstance(placeholder, cached);
    } catch (ReflectiveOperationException e) {
      cached.close();
      throw new CacheException(Cause.UNSUPPORTED, "this Hadoop's streams are unknown: " + e);
    }
  }

  /** Changes to a client that verifies its servers, for good, once HDFS authenticates the user. */
  private Caller caller() throws CacheException {
    Caller caller = Caller.of(ugi, nameNodes, tokenService);
    if (caller.isAuthenticated && !client.settings.verifiesServer) {
      client = CacheClient.of(authenticatedSettings);
    }
    return caller;
  }

  @Override
  Target target(String path) throws CacheException {
    return new Target(caller().user, origin, path);
  }

  private Target reportedTarget(String path) {
    try {
      return target(path);
    } catch (CacheException e) {
      return new Target(ugi.getShortUserName(), origin, path);
    }
  }

  @Override
  FSDataInputStream logging(FSDataInputStream direct, RangeLog log) throws IOException {
    return HdfsBypassStream.of(direct, log);
  }

  @Override
  long lengthOf(FSDataInputStream direct) {
    // The shadow cache must not count an encrypted file, which no rule would cache.
    return direct.getWrappedStream() instanceof DFSInputStream
        ? ((DFSInputStream) direct.getWrappedStream()).getFileLength() : 0;
  }
}
