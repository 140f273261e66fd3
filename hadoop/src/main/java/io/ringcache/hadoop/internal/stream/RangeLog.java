package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.MissCounter;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.apache.hadoop.fs.FileRange;

/**
 * What is read from a stream that goes around the cache: the bytes for {@code ringcache why}, and
 * the ranges for the shadow cache. Sequential reads are not intercepted: the position tells how far
 * they came.
 */
public final class RangeLog {
  private static final int RANGES_A_REPORT = 64;

  private final MissCounter missed;
  private final Consumer<long[]> reports;
  private final long[] ranges = new long[2 * RANGES_A_REPORT];
  private int used;
  private long runStart;

  /** {@code reports} takes an offset and a length for each range. */
  public RangeLog(MissCounter missed, Consumer<long[]> reports) {
    this.missed = missed;
    this.reports = reports;
  }

  /** The stream was read in order up to {@code from}, and is now at {@code to}. */
  synchronized void moved(long from, long to) {
    add(runStart, from - runStart);
    runStart = to;
  }

  int read(long offset, int length) {
    add(offset, length);
    return length;
  }

  void read(List<? extends FileRange> wanted) {
    for (FileRange range : wanted) {
      add(range.getOffset(), range.getLength());
    }
  }

  synchronized void closed(long position) {
    moved(position, position);
    report();
    missed.flush();
  }

  private synchronized void add(long offset, long length) {
    if (length <= 0) {
      return;
    }
    missed.add(length);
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

  private void report() {
    if (used > 0) {
      reports.accept(Arrays.copyOf(ranges, used));
      used = 0;
    }
  }
}
