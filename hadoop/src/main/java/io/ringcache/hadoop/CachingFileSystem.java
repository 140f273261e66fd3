package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.HadoopVersion;
import io.ringcache.hadoop.internal.fs.CacheAdapter;
import io.ringcache.hadoop.internal.fs.HdfsAdapter;
import io.ringcache.hadoop.internal.fs.MountTable;
import io.ringcache.hadoop.internal.fs.ReadsThroughCache;
import io.ringcache.hadoop.internal.hdfs.HandleClient;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathFilter;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/**
 * HDFS whose reads go through ringcache. Set {@code fs.hdfs.impl} to this class.
 *
 * <p>Whatever the cache does not serve, for whatever reason, is opened in HDFS itself. So a denial
 * or a missing file gives HDFS's own exception, and a broken cache costs only speed.
 */
public class CachingFileSystem extends DistributedFileSystem implements ReadsThroughCache {
  private static final int BUFFER_BYTES = 4096;

  /** Null while the cache cannot be used, and once closed. */
  private volatile HdfsAdapter cache;

  /** Hadoop makes instances by reflection, and then calls {@link #initialize}. */
  public CachingFileSystem() {
  }

  @Override
  public void initialize(URI uri, Configuration conf) throws IOException {
    if (MountTable.takesOver(uri, conf, getClass().getName())) {
      return;
    }
    super.initialize(uri, conf);
    try {
      if (HadoopVersion.HAS_PATH_HANDLES) {
        HandleClient.install(this, statistics, () -> cache);
      }
      cache = new HdfsAdapter(getUri(), conf, getClient(), statistics);
    } catch (RuntimeException | ReflectiveOperationException | LinkageError e) {
      CacheAdapter.logUnusable(getUri(), e);
    }
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    HdfsAdapter adapter = cache;
    if (adapter == null) {
      return super.open(path, bufferSize);
    }
    Path absolute = fixRelativePart(path);
    checkPath(absolute);
    return adapter.open(absolute.toUri().getPath(), () -> super.open(absolute, bufferSize));
  }

  @Override
  public CachedInputStream openCached(Path path) throws CacheException, IOException {
    HdfsAdapter adapter = cache;
    return adapter == null ? null
        : adapter.openCached(fixRelativePart(path).toUri().getPath(), null, () -> openDirect(path));
  }

  @Override
  public FSDataInputStream openDirect(Path path) throws IOException {
    return super.open(path, BUFFER_BYTES);
  }

  @Override
  public BlockLocation[] getFileBlockLocations(Path path, long start, long length)
      throws IOException {
    return relocate(path, super.getFileBlockLocations(path, start, length));
  }

  @Override
  protected RemoteIterator<LocatedFileStatus> listLocatedStatus(
      Path path, PathFilter filter) throws IOException {
    RemoteIterator<LocatedFileStatus> listed = super.listLocatedStatus(path, filter);
    return new RemoteIterator<LocatedFileStatus>() {
      @Override
      public boolean hasNext() throws IOException {
        return listed.hasNext();
      }

      @Override
      public LocatedFileStatus next() throws IOException {
        LocatedFileStatus file = listed.next();
        BlockLocation[] blocks = relocate(file.getPath(), file.getBlockLocations());
        return blocks == file.getBlockLocations() ? file : new LocatedFileStatus(file, blocks);
      }
    };
  }

  private BlockLocation[] relocate(Path path, BlockLocation[] blocks) throws IOException {
    CacheAdapter adapter = cache;
    return adapter == null
        ? blocks : adapter.locate(fixRelativePart(path).toUri().getPath(), blocks);
  }

  @Override
  public void close() throws IOException {
    CacheAdapter last = cache;
    try {
      super.close();
    } finally {
      cache = null;
      if (last != null) {
        last.close();
      }
    }
  }
}
