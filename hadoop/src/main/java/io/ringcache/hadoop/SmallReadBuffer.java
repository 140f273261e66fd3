package io.ringcache.hadoop;

import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Absorbs tiny reads, such as Parquet's byte-by-byte parsing of its indexes, which hops between a
 * few places. Blocks never change once stored, so positioned reads share them without a lock.
 */
final class SmallReadBuffer {
  /** A read of this size is worth a request of its own. */
  static final int SMALL_BYTES = 4 << 10;

  private static final int BLOCK_BYTES = 16 << 10;
  private static final int SLOTS = 8;

  private final CachedFile file;
  private final AtomicReferenceArray<Block> slots = new AtomicReferenceArray<>(SLOTS);

  SmallReadBuffer(CachedFile file) {
    this.file = file;
  }

  /** The block in the slot for {@code offset}, which may be another part of the file. */
  Block peek(long offset) {
    Block block = slots.get(slotOf(offset));
    return block == null ? Block.NONE : block;
  }

  /** Returns null if the cache no longer serves the file. */
  Block blockAt(long offset) throws InterruptedIOException {
    Block block = peek(offset);
    if (block.holds(offset, 1)) {
      return block;
    }
    if (!file.isServed()) {
      return null;
    }
    long start = offset - offset % BLOCK_BYTES;
    byte[] bytes = new byte[(int) Math.min(BLOCK_BYTES, file.opened.length - start)];
    if (!file.read(start, ByteBuffer.wrap(bytes))) {
      return null;
    }
    block = new Block(start, bytes, bytes.length);
    slots.set(slotOf(offset), block);
    return block;
  }

  void clear() {
    for (int slot = 0; slot < SLOTS; slot++) {
      slots.set(slot, null);
    }
  }

  private static int slotOf(long offset) {
    return (int) (offset / BLOCK_BYTES) & SLOTS - 1;
  }
}
