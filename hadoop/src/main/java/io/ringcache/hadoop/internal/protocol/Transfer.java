package io.ringcache.hadoop.internal.protocol;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.StreamCounters;
import java.nio.ByteBuffer;

/** The ranges of one Read, the buffers that they land in, and how much has arrived. */
public final class Transfer {
  private final long[] offsets;
  private final ByteBuffer[] buffers;
  private final StreamCounters counters;
  private long missingBytes;
  /**
   * Each range adds end² - start² and each frame takes its own away. Frames that tile the ranges
   * leave zero; a frame sent twice in place of another does not, although the bytes add up.
   */
  private long untiled;

  /** Each range fills its buffer's remaining space. The buffers' positions do not move. */
  public Transfer(long[] offsets, ByteBuffer[] buffers, StreamCounters counters) {
    this.offsets = offsets;
    this.buffers = buffers;
    this.counters = counters;
    for (int range = 0; range < offsets.length; range++) {
      missingBytes += length(range);
      untiled += span(offsets[range], length(range));
    }
  }

  int ranges() {
    return offsets.length;
  }

  long offset(int range) {
    return offsets[range];
  }

  int length(int range) {
    return buffers[range].remaining();
  }

  public long missingBytes() {
    return missingBytes;
  }

  public boolean isComplete() {
    return missingBytes == 0 && untiled == 0;
  }

  /** The space for one Data frame's bytes. */
  public ByteBuffer spaceFor(int range, long offset, int length) throws CacheException {
    if (range < 0 || range >= offsets.length || length > missingBytes
        || offset < offsets[range] || offset - offsets[range] > length(range) - length) {
      throw new CacheException(Cause.PROTOCOL, "the server sent bytes that were not asked for");
    }
    ByteBuffer space = buffers[range].duplicate();
    space.position(space.position() + (int) (offset - offsets[range]));
    space.limit(space.position() + length);
    return space;
  }

  public void arrived(long offset, int length, int source) {
    missingBytes -= length;
    untiled -= span(offset, length);
    counters.received(source, length);
  }

  private static long span(long start, int length) {
    return (2 * start + length) * length;
  }
}
