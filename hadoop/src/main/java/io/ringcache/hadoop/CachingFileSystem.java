package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.fs.CacheAdapter;
import io.ringcache.hadoop.internal.fs.MountTable;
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
public class CachingFileSystem extends DistributedFileSystem {
  /** Null while the cache cannot be used, and once closed. */
  private volatile CacheAdapter cache;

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
      cache = new CacheAdapter(getUri(), conf, getClient(), statistics);
    } catch (IllegalArgumentException e) {
      Log.LOG.severe("Reading " + getUri() + " without ringcache. " + e.getMessage());
    } catch (ReflectiveOperationException e) {
      Log.LOG.severe("Reading " + getUri() + " without ringcache: it does not support this version"
          + " of Hadoop or Java. " + e);
    }
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    CacheAdapter adapter = cache;
    if (adapter == null) {
      return openInHdfs(path, bufferSize);
    }
    Path absolute = fixRelativePart(path);
    checkPath(absolute);
    return adapter.open(absolute.toUri().getPath(), () -> openInHdfs(absolute, bufferSize));
  }

  /** Null if the cache cannot be used. */
  CacheAdapter cache() {
    return cache;
  }

  FSDataInputStream openInHdfs(Path path, int bufferSize) throws IOException {
    return super.open(path, bufferSize);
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
        // A shell command ends before the background report is due.
        last.reportFallbacks();
      }
    }
  }
}
