package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.EnumMap;
import java.util.Map;
import java.util.function.IntConsumer;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.io.IOUtils;

/** The job's own streams on the version of a file that was opened through the cache. */
public abstract class Fallback {
  private static final int COPY_BYTES = 1 << 20;

  final Opened expected;
  private final Target target;
  private final IntConsumer bytesRead;
  /** Opened at the first need. Two, so that one's position and failures are not the other's. */
  private final Map<Use, FSDataInputStream> streams = new EnumMap<>(Use.class);
  private boolean closed;

  /** What a stream is for. */
  enum Use { POSITIONED, SEQUENTIAL }

  /** A read that may be short. */
  interface Source {
    int read(long position, byte[] into, int offset, int length) throws IOException;
  }

  Fallback(Target target, Opened expected, IntConsumer bytesRead) {
    this.target = target;
    this.expected = expected;
    this.bytesRead = bytesRead;
  }

  /** Throws if the version is gone. */
  abstract FSDataInputStream open() throws IOException;

  /** Whether the origin's own stream lets a reader seek past the end. */
  abstract boolean allowsSeekPastEnd();

  /**
   * Fills the buffer's remaining space without moving its position, and returns how much it filled:
   * less only if the file has been truncated. Thread-safe.
   */
  final int read(long offset, ByteBuffer into) throws IOException {
    return read(Use.POSITIONED, offset, into);
  }

  /** As {@link #read}, but keeps streaming. One thread at a time. */
  int readInOrder(long offset, ByteBuffer into) throws IOException {
    return read(Use.SEQUENTIAL, offset, into);
  }

  private int read(Use use, long offset, ByteBuffer into) throws IOException {
    return fill(offset, into, stream(use, offset + into.remaining())::read);
  }

  /** Only into arrays: S3A and HDFS's legacy block reader cannot read into a ByteBuffer. */
  final int fill(long offset, ByteBuffer into, Source source) throws IOException {
    ByteBuffer rest = into.duplicate();
    byte[] copy = rest.hasArray() ? null : new byte[Math.min(rest.remaining(), COPY_BYTES)];
    while (rest.hasRemaining()) {
      long at = offset + rest.position() - into.position();
      int bytes = copy == null
          ? source.read(at, rest.array(), rest.arrayOffset() + rest.position(), rest.remaining())
          : source.read(at, copy, 0, Math.min(copy.length, rest.remaining()));
      if (bytes < 0) {
        break;
      } else if (copy == null) {
        rest.position(rest.position() + bytes);
      } else {
        rest.put(copy, 0, bytes);
      }
    }
    bytesRead.accept(rest.position() - into.position());
    return rest.position() - into.position();
  }

  /** A stream that can be read up to {@code end}. */
  synchronized FSDataInputStream stream(Use use, long end) throws IOException {
    if (closed) {
      throw new IOException("Stream closed");
    }
    if (!streams.containsKey(use)) {
      streams.put(use, open());
    }
    return streams.get(use);
  }

  /** Null unless it is open. */
  final synchronized FSDataInputStream streamInUse(Use use) {
    return streams.get(use);
  }

  final IOException changed(String how, Exception cause) {
    return new IOException(
        target.uri() + " changed while it was being read (" + how + "); open it again", cause);
  }

  final synchronized void unbuffer() {
    streams.values().forEach(FSDataInputStream::unbuffer);
  }

  final synchronized void close() {
    closed = true;
    streams.values().forEach(IOUtils::closeStream);
    streams.clear();
  }
}
