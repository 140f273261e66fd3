package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.CachedFile;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.Semaphore;

/**
 * Keeps a few requests in flight ahead of a sequential reader. They grow with the run of bytes
 * that it has read in order, so a reader that stops or jumps wastes little.
 */
final class ReadAhead {
  private static final int DEPTH = 3;
  private static final int MIN_RUN_BYTES = 32 << 10;
  private static final int SMALL_CHUNK_BYTES = 64 << 10;
  private static final int LARGE_CHUNK_BYTES = 1 << 20;
  /** Bounds the heap that large chunks take in one JVM; further streams use small ones. */
  private static final Semaphore LARGE_CHUNK_STREAMS = new Semaphore(
      (int) Math.min(64, Runtime.getRuntime().maxMemory() / 16 / DEPTH / LARGE_CHUNK_BYTES));

  private final CachedFile file;
  /** Adjacent, in file order. */
  private final Deque<Chunk> chunks = new ArrayDeque<>();
  private boolean mayUseLargeChunks;

  private static final class Chunk {
    private final Segment segment;
    /** Null once the bytes have arrived. Until then the connection may write to the segment. */
    private CachedFile.Prefetch pending;

    Chunk(Segment segment, CachedFile.Prefetch pending) {
      this.segment = segment;
      this.pending = pending;
    }
  }

  ReadAhead(CachedFile file) {
    this.file = file;
  }

  /**
   * The segment that holds {@code offset}, good until the next call; or null if the caller should
   * read for itself. {@code runBytes} were read in order before it, and the read wants
   * {@code wantedBytes} in all.
   */
  synchronized Segment segmentAt(long offset, long runBytes, int wantedBytes)
      throws InterruptedIOException {
    byte[] spare = null;
    while (!chunks.isEmpty() && !chunks.getFirst().segment.holds(offset, 1)) {
      Chunk passed = chunks.removeFirst();
      if (passed.pending == null) {
        spare = passed.segment.bytes;
      }
    }
    // The server already fetches a large read's pages in parallel, and it needs no extra copy.
    if (runBytes >= MIN_RUN_BYTES && wantedBytes <= LARGE_CHUNK_BYTES) {
      topUp(offset, chunkBytes(runBytes), spare);
    }
    Chunk first = chunks.peekFirst();
    if (first == null) {
      return null;
    }
    if (first.pending != null && !file.finish(first.pending)) {
      chunks.clear();
      return null;
    }
    first.pending = null;
    return first.segment;
  }

  private int chunkBytes(long runBytes) {
    long bytes = Math.max(MIN_RUN_BYTES, Long.highestOneBit(runBytes) / 2);
    if (bytes > SMALL_CHUNK_BYTES && !mayUseLargeChunks) {
      mayUseLargeChunks = LARGE_CHUNK_STREAMS.tryAcquire();
    }
    return (int) Math.min(bytes, mayUseLargeChunks ? LARGE_CHUNK_BYTES : SMALL_CHUNK_BYTES);
  }

  private void topUp(long offset, int chunkBytes, byte[] spare) throws InterruptedIOException {
    long start = chunks.isEmpty() ? offset : chunks.getLast().segment.end;
    byte[] unused = spare;
    while (chunks.size() < DEPTH && start < file.opened.length && file.isServed()) {
      // Ending on a multiple of the size keeps a chunk within one of the server's pages.
      int length = (int) Math.min(chunkBytes - start % chunkBytes, file.restOfStripe(start));
      byte[] bytes = unused != null && unused.length >= length ? unused : new byte[length];
      unused = null;
      CachedFile.Prefetch pending = file.prefetch(start, ByteBuffer.wrap(bytes, 0, length));
      if (pending == null) {
        return;
      }
      chunks.addLast(new Chunk(new Segment(start, bytes, length), pending));
      start += length;
    }
  }

  synchronized void clear() {
    chunks.clear();
    if (mayUseLargeChunks) {
      mayUseLargeChunks = false;
      LARGE_CHUNK_STREAMS.release();
    }
  }
}
