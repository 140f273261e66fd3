package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.protocol.BypassReport;
import io.ringcache.hadoop.internal.protocol.Target;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.hdfs.DFSInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;

/**
 * HDFS's own stream, noting which ranges are read so that the shadow cache can count them.
 * Sequential reads are not intercepted: the position tells how far they came.
 */
public final class BypassStream extends HdfsDataInputStream {
  private static final int RANGES_A_REPORT = 64;

  private final Target target;
  private final long fileLength;
  private final Consumer<BypassReport> reports;
  private final long[] ranges = new long[2 * RANGES_A_REPORT];
  private int used;
  private long runStart;

  private BypassStream(DFSInputStream hdfs, Target target, Consumer<BypassReport> reports)
      throws IOException {
    super(hdfs);
    this.target = target;
    this.fileLength = hdfs.getFileLength();
    this.reports = reports;
  }

  /** Returns the stream as it is if {@code reports} is null, or it is of another kind. */
  public static FSDataInputStream of(FSDataInputStream opened, Target target,
      Consumer<BypassReport> reports) throws IOException {
    return reports != null && opened.getWrappedStream() instanceof DFSInputStream
        ? new BypassStream((DFSInputStream) opened.getWrappedStream(), target, reports) : opened;
  }

  @Override
  public void seek(long position) throws IOException {
    endRun();
    super.seek(position);
    runStart = position;
  }

  @Override
  public long skip(long bytes) throws IOException {
    endRun();
    long skipped = super.skip(bytes);
    runStart = getPos();
    return skipped;
  }

  @Override
  public int read(long position, byte[] into, int offset, int length) throws IOException {
    return note(position, super.read(position, into, offset, length));
  }

  @Override
  public int read(long position, ByteBuffer into) throws IOException {
    return note(position, super.read(position, into));
  }

  @Override
  public void readFully(long position, byte[] into, int offset, int length) throws IOException {
    super.readFully(position, into, offset, length);
    note(position, length);
  }

  @Override
  public void readFully(long position, byte[] into) throws IOException {
    readFully(position, into, 0, into.length);
  }

  @Override
  public void readFully(long position, ByteBuffer into) throws IOException {
    int length = into.remaining();
    super.readFully(position, into);
    note(position, length);
  }

  @Override
  public void readVectored(List<? extends FileRange> wanted, IntFunction<ByteBuffer> allocate)
      throws IOException {
    super.readVectored(wanted, allocate);
    noteAll(wanted);
  }

  @Override
  public void readVectored(List<? extends FileRange> wanted, IntFunction<ByteBuffer> allocate,
      Consumer<ByteBuffer> release) throws IOException {
    super.readVectored(wanted, allocate, release);
    noteAll(wanted);
  }

  @Override
  public void close() throws IOException {
    try {
      endRun();
      report();
    } finally {
      super.close();
    }
  }

  private void endRun() throws IOException {
    long position = getPos();
    add(runStart, position - runStart);
    runStart = position;
  }

  private void noteAll(List<? extends FileRange> wanted) {
    for (FileRange range : wanted) {
      add(range.getOffset(), range.getLength());
    }
  }

  private int note(long offset, int length) {
    add(offset, length);
    return length;
  }

  private synchronized void add(long offset, long length) {
    if (length <= 0) {
      return;
    }
    if (used > 0 && ranges[used - 2] + ranges[used - 1] == offset) {
      ranges[used - 1] += length;
      return;
    }
    if (used == ranges.length) {
      report();
    }
    ranges[used++] = offset;
    ranges[used++] = length;
  }

  private synchronized void report() {
    if (used > 0) {
      reports.accept(new BypassReport(target, fileLength, Arrays.copyOf(ranges, used)));
      used = 0;
    }
  }
}
