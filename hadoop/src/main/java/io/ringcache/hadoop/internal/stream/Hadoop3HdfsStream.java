package io.ringcache.hadoop.internal.stream;

import java.io.IOException;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.ReadStatistics;

/** For Hadoop 2.9 and later. No byte counts as local, which in HDFS means a DataNode here. */
public final class Hadoop3HdfsStream extends CachedHdfsStream {
  public Hadoop3HdfsStream(DFSInputStream placeholder, CachedInputStream cached)
      throws IOException {
    super(placeholder, cached);
  }

  @Override
  public ReadStatistics getReadStatistics() {
    return new ReadStatistics() {
      @Override
      public long getTotalBytesRead() {
        return bytesRead();
      }

      @Override
      public long getRemoteBytesRead() {
        return bytesRead();
      }
    };
  }
}
