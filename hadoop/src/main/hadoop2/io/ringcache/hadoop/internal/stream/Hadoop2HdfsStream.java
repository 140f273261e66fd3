package io.ringcache.hadoop.internal.stream;

import java.io.IOException;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.DFSInputStream.ReadStatistics;

/** For Hadoop 2.7 and 2.8, and compiled against 2.7: see {@link Hadoop3HdfsStream}. */
public final class Hadoop2HdfsStream extends CachedHdfsStream {
  public Hadoop2HdfsStream(DFSInputStream placeholder, CachedInputStream cached)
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
