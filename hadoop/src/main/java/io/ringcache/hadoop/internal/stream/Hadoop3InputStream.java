package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.CachedFile;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.ByteBufferPositionedReadable;
import org.apache.hadoop.fs.FSExceptionMessages;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.StreamCapabilities;
import org.apache.hadoop.fs.statistics.IOStatistics;
import org.apache.hadoop.fs.statistics.IOStatisticsSource;
import org.apache.hadoop.fs.statistics.impl.DynamicIOStatisticsBuilder;
import org.apache.hadoop.fs.statistics.impl.IOStatisticsBinding;

/** Adds the interfaces of Hadoop 3.3.1 and later. Older versions cannot load this class. */
public final class Hadoop3InputStream extends CachedInputStream
    implements ByteBufferPositionedReadable, StreamCapabilities, IOStatisticsSource {

  private Hadoop3InputStream(CachedFile file, Fallback fallback, FileSystem.Statistics statistics) {
    super(file, fallback, statistics);
  }

  /** Returns the base type, so that verifying the caller does not load this class. */
  public static CachedInputStream of(
      CachedFile file, Fallback fallback, FileSystem.Statistics statistics) {
    return new Hadoop3InputStream(file, fallback, statistics);
  }

  @Override
  public void readFully(long start, ByteBuffer into) throws IOException {
    read(start, into);
    if (into.hasRemaining()) {
      throw new EOFException(FSExceptionMessages.EOF_IN_READ_FULLY);
    }
  }

  @Override
  public void readVectored(List<? extends FileRange> ranges, IntFunction<ByteBuffer> allocate)
      throws IOException {
    readVectored(ranges, allocate, buffer -> { });
  }

  @Override
  public void readVectored(List<? extends FileRange> ranges, IntFunction<ByteBuffer> allocate,
      Consumer<ByteBuffer> release) throws IOException {
    new VectoredRead(this, allocate, release).read(ranges);
  }

  @Override
  public boolean hasCapability(String capability) {
    switch (capability.toLowerCase(Locale.ROOT)) {
      case StreamCapabilities.READAHEAD:
      case StreamCapabilities.DROPBEHIND:
      case StreamCapabilities.UNBUFFER:
      case StreamCapabilities.READBYTEBUFFER:
      case StreamCapabilities.PREADBYTEBUFFER:
      case StreamCapabilities.VECTOREDIO:
      case StreamCapabilities.IOSTATISTICS:
        return true;
      default:
        return false;
    }
  }

  @Override
  public IOStatistics getIOStatistics() {
    DynamicIOStatisticsBuilder builder = IOStatisticsBinding.dynamicIOStatistics();
    file.counters.byName().forEach(builder::withAtomicLongCounter);
    return builder.build();
  }
}
