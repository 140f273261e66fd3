package io.ringcache.hadoop.internal.transport;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.protocol.Wire;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.zip.CRC32;

/** Takes bytes off a socket with as few system calls and copies as Java allows. */
final class ReceiveBuffer {
  /** Holds a small read's Data and Done, so that one system call takes both. */
  private static final int BUFFER_BYTES = 20 << 10;
  /** Small enough to stay in the CPU's cache from the socket to the CRC to the heap. */
  private static final int STAGE_BYTES = 256 << 10;
  /** Shared, most recent first: there are only as many as there were readers at once. */
  private static final Deque<ByteBuffer> STAGES = new ConcurrentLinkedDeque<>();

  private final TimedSocket socket;
  private final CRC32 crc = new CRC32();
  private final ByteBuffer buffer =
      ByteBuffer.allocateDirect(BUFFER_BYTES).order(ByteOrder.LITTLE_ENDIAN);

  ReceiveBuffer(TimedSocket socket) {
    this.socket = socket;
    buffer.limit(0);
  }

  /** Whether the next header can be had with no system call. */
  boolean hasBuffered() {
    return buffer.remaining() >= Wire.HEADER_BYTES;
  }

  /** Whether any byte can be had without waiting. */
  boolean isReady() throws CacheException, InterruptedIOException {
    if (!buffer.hasRemaining()) {
      buffer.clear();
      socket.poll(buffer);
      buffer.flip();
    }
    return buffer.hasRemaining();
  }

  /** Returns a buffer from which the caller takes a few bytes of fields. */
  ByteBuffer fields(int bytes) throws CacheException, InterruptedIOException {
    while (buffer.remaining() < bytes) {
      buffer.compact();
      socket.read(buffer);
      buffer.flip();
    }
    return buffer;
  }

  /** Fills {@code space}, and returns the CRC of what it put there. */
  int fill(ByteBuffer space) throws CacheException, InterruptedIOException {
    crc.reset();
    move(buffer, space);
    if (space.remaining() < BUFFER_BYTES) {
      while (space.hasRemaining()) {
        move(fields(1), space);
      }
    } else if (space.isDirect()) {
      fillInPlace(space);
    } else {
      fillThroughStage(space);
    }
    return (int) crc.getValue();
  }

  private void fillInPlace(ByteBuffer space) throws CacheException, InterruptedIOException {
    int end = space.limit();
    while (space.position() < end) {
      int start = space.position();
      space.limit(start + Math.min(STAGE_BYTES, end - start));
      socket.read(space);
      space.limit(space.position()).position(start);
      crc.update(space);
    }
  }

  /** Left to itself, the JDK would stage a whole frame, and keep that buffer for each thread. */
  private void fillThroughStage(ByteBuffer space) throws CacheException, InterruptedIOException {
    ByteBuffer stage = STAGES.pollFirst();
    if (stage == null) {
      stage = ByteBuffer.allocateDirect(STAGE_BYTES);
    }
    try {
      while (space.hasRemaining()) {
        stage.clear().limit(Math.min(STAGE_BYTES, space.remaining()));
        socket.read(stage);
        stage.flip();
        move(stage, space);
      }
    } finally {
      STAGES.addFirst(stage);
    }
  }

  private void move(ByteBuffer from, ByteBuffer to) {
    int start = from.position();
    int limit = from.limit();
    from.limit(start + Math.min(from.remaining(), to.remaining()));
    crc.update(from);
    from.position(start);
    to.put(from);
    from.limit(limit);
  }
}
