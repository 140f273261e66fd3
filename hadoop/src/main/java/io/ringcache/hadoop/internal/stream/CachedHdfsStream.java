package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.common.HadoopVersion;
import io.ringcache.hadoop.internal.common.Log;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.util.List;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;

/**
 * A cached stream, as the class that HDFS's callers cast to. The type of its read statistics moved
 * in Hadoop 2.9, so a subclass for each side adds them.
 */
public abstract class CachedHdfsStream extends HdfsDataInputStream {
  private final CachedInputStream cached;
  private volatile long bytesWhenCleared;

  /** The superclass demands a DFSInputStream, which only HDFS can make. It is never read. */
  CachedHdfsStream(DFSInputStream placeholder, CachedInputStream cached) throws IOException {
    super(placeholder);
    this.in = cached;
    this.cached = cached;
  }

  /** Makes the subclass that fits this Hadoop. */
  public static Constructor<? extends CachedHdfsStream> constructor()
      throws ReflectiveOperationException {
    String name = HadoopVersion.HAS_READ_STATISTICS ? ".Hadoop3HdfsStream" : ".Hadoop2HdfsStream";
    return Class.forName(CachedHdfsStream.class.getPackage().getName() + name)
        .asSubclass(CachedHdfsStream.class)
        .getConstructor(DFSInputStream.class, CachedInputStream.class);
  }

  /** Null while the cache serves the stream: callers report this DataNode's replica as corrupt. */
  @Override
  public DatanodeInfo getCurrentDatanode() {
    return hdfs().currentDataNode();
  }

  /** The block of the last byte that was read in order; null before the first. */
  @Override
  public ExtendedBlock getCurrentBlock() {
    long offset = cached.lastOffsetRead();
    try {
      return offset < 0 ? null : hdfs().blockAt(offset);
    } catch (IOException e) {
      Log.LOG.fine(() -> "No current block: " + e.getMessage());
      return null;
    }
  }

  @Override
  public List<LocatedBlock> getAllBlocks() throws IOException {
    return hdfs().allBlocks();
  }

  @Override
  public long getVisibleLength() {
    return cached.file.opened.length;
  }

  @Override
  public void clearReadStatistics() {
    bytesWhenCleared = cached.file.counters.bytesRead.get();
  }

  final long bytesRead() {
    return cached.file.counters.bytesRead.get() - bytesWhenCleared;
  }

  private HdfsFallback hdfs() {
    return (HdfsFallback) cached.fallback;
  }
}
