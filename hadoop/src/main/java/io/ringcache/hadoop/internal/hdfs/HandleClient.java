package io.ringcache.hadoop.internal.hdfs;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.URI;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.DirectoryListing;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsLocatedFileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsPathHandle;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;

/**
 * An HDFS client that offers the cache its opens by PathHandle. The file system cannot override
 * that open itself: Hadoop 2 lacks the type, and engines there reflect on its methods.
 */
public final class HandleClient extends DFSClient {
  private static final String INODES = "/.reserved/.inodes/";
  private static final int MAX_PATHS = 4096;
  /**
   * Where files were last seen, by id. A handle that allows moves holds only the id, and HDFS
   * cannot turn that into a path. A wrong entry costs a miss, since the blocks are compared.
   */
  private static final Map<Long, String> PATHS = new LinkedHashMap<>();
  private static final ThreadLocal<Resolved> RESOLVED = new ThreadLocal<>();

  private final Supplier<Cache> cache;

  /** Reads what a handle has resolved to. */
  public interface Cache {
    /** Returns {@code direct}, or closes it if the cache has these blocks under {@code path}. */
    HdfsDataInputStream open(String path, String pathInHdfs, LocatedBlocks blocks,
        HdfsDataInputStream direct) throws IOException;
  }

  /** One open, on its way through HDFS's three calls. */
  private static final class Resolved {
    private HdfsLocatedFileStatus status;
    private String path;
    /** By its inode, if the handle lets the file move. */
    private String pathInHdfs;
    private DFSInputStream stream;
  }

  private HandleClient(URI uri, Configuration conf, FileSystem.Statistics statistics,
      Supplier<Cache> cache) throws IOException {
    super(uri, conf, statistics);
    this.cache = cache;
  }

  /** Takes the place of a new file system's client. {@code cache} may give null. */
  public static void install(DistributedFileSystem fs, FileSystem.Statistics statistics,
      Supplier<Cache> cache) throws IOException, ReflectiveOperationException {
    Field field = DistributedFileSystem.class.getDeclaredField("dfs");
    field.setAccessible(true);
    DFSClient unused = fs.getClient();
    field.set(fs, new HandleClient(fs.getUri(), fs.getConf(), statistics, cache));
    unused.close();
  }

  @Override
  public DFSInputStream open(HdfsPathHandle handle, int bufferSize, boolean verifyChecksum)
      throws IOException {
    Resolved resolved = new Resolved();
    RESOLVED.set(resolved);
    resolved.stream = super.open(handle, bufferSize, verifyChecksum);
    resolved.pathInHdfs = handle.getPath();
    resolved.path = resolved.pathInHdfs;
    if (resolved.path.startsWith(INODES) && resolved.status != null) {
      synchronized (PATHS) {
        resolved.path = PATHS.getOrDefault(resolved.status.getFileId(), resolved.path);
      }
    }
    return resolved.stream;
  }

  @Override
  public HdfsLocatedFileStatus getLocatedFileInfo(String path, boolean needsBlockToken)
      throws IOException {
    HdfsLocatedFileStatus status = super.getLocatedFileInfo(path, needsBlockToken);
    Resolved resolved = RESOLVED.get();
    if (resolved != null) {
      resolved.status = status;
    }
    return status;
  }

  @Override
  public HdfsDataInputStream createWrappedInputStream(DFSInputStream stream) throws IOException {
    Resolved resolved = RESOLVED.get();
    RESOLVED.remove();
    HdfsDataInputStream direct = super.createWrappedInputStream(stream);
    Cache current = cache.get();
    if (current == null || resolved == null || resolved.stream != stream
        || resolved.status == null) {
      return direct;
    }
    return current.open(
        resolved.path, resolved.pathInHdfs, resolved.status.getLocatedBlocks(), direct);
  }

  @Override
  public HdfsFileStatus getFileInfo(String path) throws IOException {
    HdfsFileStatus status = super.getFileInfo(path);
    remember(path, status);
    return status;
  }

  @Override
  public DirectoryListing listPaths(String path, byte[] after, boolean needsLocations)
      throws IOException {
    DirectoryListing listing = super.listPaths(path, after, needsLocations);
    if (listing != null) {
      for (HdfsFileStatus status : listing.getPartialListing()) {
        remember(path, status);
      }
    }
    return listing;
  }

  private static void remember(String parent, HdfsFileStatus status) {
    if (status == null || !status.isFile() || parent.startsWith(INODES)) {
      return;
    }
    String path = status.getFullName(parent);
    synchronized (PATHS) {
      PATHS.remove(status.getFileId());
      PATHS.put(status.getFileId(), path);
      if (PATHS.size() > MAX_PATHS) {
        PATHS.remove(PATHS.keySet().iterator().next());
      }
    }
  }
}
