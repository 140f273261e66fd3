package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.CachedFile;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Absorbs tiny reads, such as Parquet's byte-by-byte parsing of its indexes, which hops between a
 * few places. Segments never change once stored, so positioned reads share them without a lock.
 */
final class SmallReadBuffer {
  /** A read of this size is worth a request of its own. */
  static final int SMALL_BYTES = 4 << 10;

  private static final int SEGMENT_BYTES = 16 << 10;
  private static final int SLOTS = 8;

  private final CachedFile file;
  private final AtomicReferenceArray<Segment> slots = new AtomicReferenceArray<>(SLOTS);

  SmallReadBuffer(CachedFile file) {
    this.file = file;
  }

  /** The segment in the slot for {@code offset}, which may be another part of the file. */
  Segment peek(long offset) {
    Segment segment = slots.get(slotOf(offset));
    return segment == null ? Segment.NONE : segment;
  }

  /** Returns null if the cache no longer serves the file. */
  Segment segmentAt(long offset) throws InterruptedIOException {
    Segment segment = peek(offset);
    if (segment.holds(offset, 1)) {
      return segment;
    }
    if (!file.isServed()) {
      return null;
    }
    long start = offset - offset % SEGMENT_BYTES;
    byte[] bytes = new byte[(int) Math.min(SEGMENT_BYTES, file.opened.length - start)];
    if (!file.read(start, ByteBuffer.wrap(bytes))) {
      return null;
    }
    segment = new Segment(start, bytes, bytes.length);
    slots.set(slotOf(offset), segment);
    return segment;
  }

  void clear() {
    for (int slot = 0; slot < SLOTS; slot++) {
      slots.set(slot, null);
    }
  }

  private static int slotOf(long offset) {
    return (int) (offset / SEGMENT_BYTES) & SLOTS - 1;
  }
}
