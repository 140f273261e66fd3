package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.common.BackgroundTasks;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import org.apache.hadoop.fs.ByteBufferReadable;
import org.apache.hadoop.fs.CanSetDropBehind;
import org.apache.hadoop.fs.CanSetReadahead;
import org.apache.hadoop.fs.CanUnbuffer;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.FileSystem;

/**
 * One version of a file, read through the cache for as long as that works and from its origin
 * after. Uses only what Hadoop 2.7 has. Positioned reads take no lock; the rest lock the stream.
 */
public class CachedInputStream extends FSInputStream
    implements ByteBufferReadable, CanUnbuffer, CanSetReadahead, CanSetDropBehind {
  /** A forward seek of up to this much does not end a sequential run. */
  private static final int SKIP_BYTES = 16 << 10;

  public final CachedFile file;
  final Fallback fallback;
  private final long length;
  private final FileSystem.Statistics statistics;
  private final SmallReadBuffer smallReads;
  private final ReadAhead readAhead;
  private final BackgroundTasks.Cleanup cleanup;
  private volatile boolean closed;
  private long position;
  private long runStart;
  /** Where the last seek led, and the last byte that had been read in order by then. */
  private long soughtPosition;
  private long lastOffsetBeforeSeek = -1;
  private Segment current = Segment.NONE;

  public CachedInputStream(CachedFile file, Fallback fallback, FileSystem.Statistics statistics) {
    this.file = file;
    this.fallback = fallback;
    this.length = file.opened.length;
    this.statistics = statistics;
    smallReads = new SmallReadBuffer(file);
    readAhead = new ReadAhead(file);
    cleanup = BackgroundTasks.whenUnreachable(this, closing(file, readAhead, fallback));
  }

  private static Runnable closing(CachedFile file, ReadAhead readAhead, Fallback fallback) {
    return () -> {
      file.close();
      readAhead.clear();
      fallback.close();
    };
  }

  @Override
  public synchronized int read() throws IOException {
    checkOpen();
    if (current.holds(position, 1)) {
      count(1);
      return current.bytes[current.indexOf(position++)] & 0xff;
    }
    byte[] one = new byte[1];
    return read(ByteBuffer.wrap(one)) < 0 ? -1 : one[0] & 0xff;
  }

  @Override
  public synchronized int read(byte[] into, int offset, int wanted) throws IOException {
    checkBounds(into, offset, wanted);
    if (copy(current, position, into, offset, wanted)) {
      position += wanted;
      return wanted;
    }
    return read(ByteBuffer.wrap(into, offset, wanted));
  }

  @Override
  public synchronized int read(ByteBuffer into) throws IOException {
    int bytes = read(position, into, true);
    position += Math.max(bytes, 0);
    return bytes;
  }

  @Override
  public int read(long start, byte[] into, int offset, int wanted) throws IOException {
    checkBounds(into, offset, wanted);
    if (start < 0) {
      throw new EOFException("position is negative");
    }
    if (copy(smallReads.peek(start), start, into, offset, wanted)) {
      return wanted;
    }
    return read(start, ByteBuffer.wrap(into, offset, wanted), false);
  }

  /** A positioned read, which is short only at the end of the file. */
  public int read(long start, ByteBuffer into) throws IOException {
    return read(start, into, false);
  }

  private boolean copy(Segment segment, long start, byte[] into, int offset, int wanted)
      throws IOException {
    if (!segment.holds(start, wanted)) {
      return false;
    }
    checkOpen();
    System.arraycopy(segment.bytes, segment.indexOf(start), into, offset, wanted);
    count(wanted);
    return true;
  }

  private int read(long start, ByteBuffer into, boolean inOrder) throws IOException {
    checkOpen();
    if (into.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    if (!into.hasRemaining()) {
      return 0;
    }
    if (start < 0 || start >= length) {
      return -1;
    }
    int wanted = (int) Math.min(into.remaining(), length - start);
    int first = into.position();
    int limit = into.limit();
    int filled = 0;
    try {
      into.limit(first + wanted);
      int bytes = fill(start, into, inOrder);
      // Also keeps the stream reachable, and so not cleaned up, until the read is over.
      checkOpen();
      filled = bytes;
      return bytes == 0 ? -1 : bytes;
    } finally {
      into.limit(limit).position(first + filled);
    }
  }

  private int fill(long start, ByteBuffer into, boolean inOrder) throws IOException {
    int wanted = into.remaining();
    for (long offset = start; into.hasRemaining();) {
      Segment segment = inOrder ? segmentInOrder(offset, wanted) : smallSegment(offset, wanted);
      if (segment == null) {
        return (int) (offset - start) + fillUnbuffered(offset, into, inOrder);
      }
      int bytes = (int) Math.min(into.remaining(), segment.end - offset);
      into.put(segment.bytes, segment.indexOf(offset), bytes);
      count(bytes);
      offset += bytes;
    }
    return wanted;
  }

  private Segment smallSegment(long offset, int wanted) throws IOException {
    return wanted < SmallReadBuffer.SMALL_BYTES ? smallReads.segmentAt(offset) : null;
  }

  private Segment segmentInOrder(long offset, int wanted) throws IOException {
    if (current.holds(offset, 1)) {
      return current;
    }
    // The read-ahead is about to reuse these bytes.
    current = Segment.NONE;
    Segment segment = readAhead.segmentAt(offset, position - runStart, wanted);
    if (segment == null) {
      segment = smallSegment(offset, wanted);
    }
    if (segment != null) {
      current = segment;
    }
    return segment;
  }

  private int fillUnbuffered(long offset, ByteBuffer into, boolean inOrder) throws IOException {
    if (file.read(offset, into)) {
      count(into.remaining());
      return into.remaining();
    }
    return inOrder ? fallback.readInOrder(offset, into) : fallback.read(offset, into);
  }

  /** Fills the buffers from ranges within the file, in one request. Their positions stay. */
  void readRanges(long[] offsets, ByteBuffer[] buffers) throws IOException {
    boolean cached = file.read(offsets, buffers);
    for (int range = 0; range < offsets.length; range++) {
      if (cached) {
        count(buffers[range].remaining());
      } else if (fallback.read(offsets[range], buffers[range]) < buffers[range].remaining()) {
        throw new EOFException(file.target.uri() + " was truncated while it was being read");
      }
    }
    checkOpen();
  }

  /** For bytes from the cache. The origin's client adds its own to the file system's statistics. */
  private void count(int bytes) {
    file.counters.bytesRead.addAndGet(bytes);
    statistics.incrementBytesRead(bytes);
  }

  @Override
  public synchronized void seek(long target) throws IOException {
    if (target > length && !fallback.allowsSeekPastEnd()) {
      throw new EOFException("Cannot seek after EOF");
    }
    if (target < 0) {
      throw new EOFException("Cannot seek to negative offset");
    }
    checkOpen();
    if (target < position || target - position > SKIP_BYTES) {
      runStart = target;
    }
    lastOffsetBeforeSeek = lastOffsetRead();
    soughtPosition = target;
    position = target;
  }

  /** Of the last byte that was read in order, or -1. */
  synchronized long lastOffsetRead() {
    return position > soughtPosition ? position - 1 : lastOffsetBeforeSeek;
  }

  @Override
  public synchronized long skip(long bytes) throws IOException {
    if (bytes <= 0) {
      return bytes < 0 ? -1 : 0;
    }
    long skipped = Math.min(bytes, remaining());
    seek(position + skipped);
    return skipped;
  }

  @Override
  public synchronized long getPos() {
    return position;
  }

  @Override
  public synchronized int available() throws IOException {
    checkOpen();
    return (int) Math.min(remaining(), Integer.MAX_VALUE);
  }

  private long remaining() {
    return Math.max(length - position, 0);
  }

  @Override
  public boolean seekToNewSource(long target) {
    return false;
  }

  @Override
  public void setReadahead(Long bytes) {
    // A hint about the DataNode's page cache. Callers expect an HDFS stream to accept it.
  }

  @Override
  public void setDropBehind(Boolean dropBehind) {
    // As setReadahead.
  }

  /** Keeps the handle, so that the next read needs no call to the NameNode. */
  @Override
  public synchronized void unbuffer() {
    current = Segment.NONE;
    runStart = position;
    smallReads.clear();
    readAhead.clear();
    fallback.unbuffer();
  }

  @Override
  public synchronized void close() {
    closed = true;
    cleanup.run();
    unbuffer();
  }

  void checkOpen() throws IOException {
    if (closed) {
      throw new IOException("Stream closed");
    }
  }

  private static void checkBounds(byte[] array, int offset, int wanted) {
    if (array == null || wanted < 0) {
      throw new IllegalArgumentException(array == null ? "Null buffer" : "length is negative");
    }
    if (offset < 0 || wanted > array.length - offset) {
      throw new IndexOutOfBoundsException("Requested more bytes than destination buffer size: "
          + wanted + " at offset " + offset + " of " + array.length);
    }
  }

  @Override
  public String toString() {
    return "ringcache stream of " + file.target.uri() + " " + file.counters.byName();
  }
}
