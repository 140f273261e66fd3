package io.ringcache.hadoop.internal.stream;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileRange;

/** S3A's own stream, noting what is read. {@link HdfsBypassStream} needs another superclass. */
public final class S3ABypassStream extends FSDataInputStream {
  private final RangeLog log;
  private boolean closed;

  public S3ABypassStream(FSDataInputStream opened, RangeLog log) {
    super(opened.getWrappedStream());
    this.log = log;
  }

  @Override
  public void seek(long position) throws IOException {
    long from = getPos();
    super.seek(position);
    log.moved(from, getPos());
  }

  @Override
  public long skip(long bytes) throws IOException {
    long from = getPos();
    long skipped = super.skip(bytes);
    log.moved(from, getPos());
    return skipped;
  }

  @Override
  public int read(long position, byte[] into, int offset, int length) throws IOException {
    return log.read(position, super.read(position, into, offset, length));
  }

  @Override
  public int read(long position, ByteBuffer into) throws IOException {
    return log.read(position, super.read(position, into));
  }

  @Override
  public void readFully(long position, byte[] into, int offset, int length) throws IOException {
    super.readFully(position, into, offset, length);
    log.read(position, length);
  }

  @Override
  public void readFully(long position, byte[] into) throws IOException {
    readFully(position, into, 0, into.length);
  }

  @Override
  public void readFully(long position, ByteBuffer into) throws IOException {
    int length = into.remaining();
    super.readFully(position, into);
    log.read(position, length);
  }

  @Override
  public void readVectored(List<? extends FileRange> wanted, IntFunction<ByteBuffer> allocate)
      throws IOException {
    super.readVectored(wanted, allocate);
    log.read(wanted);
  }

  @Override
  public void readVectored(List<? extends FileRange> wanted, IntFunction<ByteBuffer> allocate,
      Consumer<ByteBuffer> release) throws IOException {
    super.readVectored(wanted, allocate, release);
    log.read(wanted);
  }

  @Override
  public void close() throws IOException {
    try {
      // Some streams have no position once they are closed.
      if (!closed) {
        closed = true;
        log.closed(getPos());
      }
    } finally {
      super.close();
    }
  }
}
