package io.ringcache.hadoop;

import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * HDFS whose reads go through ringcache. Set {@code fs.hdfs.impl} to this class.
 *
 * <p>Whatever the cache does not serve, for whatever reason, is opened in HDFS itself. So a denial
 * or a missing file gives HDFS's own exception, and a broken cache costs only speed.
 */
public class CachingFileSystem extends WriteTrackingFileSystem {
  /** HDFS's own limit, which keeps an Open well within a frame. */
  private static final int MAX_PATH_CHARS = 8000;
  private static final boolean HAS_HADOOP_3_STREAMS =
      hadoopHas("org.apache.hadoop.fs.statistics.IOStatisticsSource");

  /** Null while the settings are unusable, and once closed. */
  private volatile Router router;
  private String user;
  private String origin;

  /** Hadoop makes instances by reflection, and then calls {@link #initialize}. */
  public CachingFileSystem() {
  }

  @Override
  public void initialize(URI uri, Configuration conf) throws IOException {
    super.initialize(uri, conf);
    // HDFS acts for whoever made the file system, whichever thread uses it later.
    user = UserGroupInformation.getCurrentUser().getShortUserName();
    origin = getScheme() + "://" + getUri().getAuthority();
    try {
      router = Router.of(new Settings(conf));
    } catch (IllegalArgumentException e) {
      Log.LOG.severe("Reading " + origin + " without ringcache. " + e.getMessage());
    }
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    Router via = router;
    if (via != null) {
      try {
        return new FSDataInputStream(openCached(via, path, bufferSize));
      } catch (CacheException e) {
        via.fallbacks.count(e.reason());
        Log.LOG.fine(() -> "Reading " + path + " from HDFS: " + e.getMessage());
        if (e.reason() == Cause.NOT_CACHED) {
          String name = fixRelativePart(path).toUri().getPath();
          return via.watch(openInHdfs(path, bufferSize), new Target(user, origin, name));
        }
      }
    }
    return openInHdfs(path, bufferSize);
  }

  CachedInputStream openCached(Router via, Path path, int bufferSize)
      throws CacheException, IOException {
    Path absolute = fixRelativePart(path);
    checkPath(absolute);
    String name = absolute.toUri().getPath();
    if (name.length() > MAX_PATH_CHARS) {
      throw new CacheException(Cause.INVALID_PATH, "the path is too long");
    }
    CachedFile file = new CachedFile(via, new Target(user, origin, name), wasWrittenHere(name));
    statistics.incrementReadOps(1);
    HdfsFallback.Opener opener = () -> openInHdfs(absolute, bufferSize);
    return HAS_HADOOP_3_STREAMS
        ? Hadoop3InputStream.of(file, opener, statistics)
        : new CachedInputStream(file, opener, statistics);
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
      Path path, org.apache.hadoop.fs.PathFilter filter) throws IOException {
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
    Router via = router;
    return via == null || via.affinity != Affinity.SOFT ? blocks : RingLocations.of(via.cluster,
        new Target(user, origin, fixRelativePart(path).toUri().getPath()), blocks);
  }

  @Override
  public void close() throws IOException {
    Router last = router;
    try {
      super.close();
    } finally {
      router = null;
      if (last != null) {
        // A shell command ends before the background report is due.
        last.reportFallbacks();
      }
    }
  }

  private static boolean hadoopHas(String className) {
    try {
      Class.forName(className, false, FSDataInputStream.class.getClassLoader());
      return true;
    } catch (ClassNotFoundException e) {
      return false;
    }
  }
}
