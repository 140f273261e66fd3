package io.ringcache.hadoop;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.io.IOUtils;

/** Reads, straight from HDFS, the very version that the cache had been serving. */
final class HdfsFallback {
  private static final int COPY_BYTES = 1 << 20;

  private final Opener opener;
  private final Target target;
  private final Opened expected;
  private final StreamCounters counters;
  /** Opened at the first need, so that a healthy stream never calls the NameNode. */
  private FSDataInputStream stream;
  private boolean closed;

  interface Opener {
    FSDataInputStream open() throws IOException;
  }

  HdfsFallback(Opener opener, Target target, Opened expected, StreamCounters counters) {
    this.opener = opener;
    this.target = target;
    this.expected = expected;
    this.counters = counters;
  }

  /** Fills the buffer's remaining space without moving its position. Thread-safe. */
  void readFully(long offset, ByteBuffer into) throws IOException {
    int length = into.remaining();
    if (into.hasArray()) {
      stream().readFully(offset, into.array(), into.arrayOffset() + into.position(), length);
    } else {
      // Hadoop 2 has no positioned read into a ByteBuffer.
      byte[] copy = new byte[Math.min(length, COPY_BYTES)];
      for (ByteBuffer rest = into.duplicate(); rest.hasRemaining();) {
        int bytes = Math.min(copy.length, rest.remaining());
        stream().readFully(offset + length - rest.remaining(), copy, 0, bytes);
        rest.put(copy, 0, bytes);
      }
    }
    count(length);
  }

  /** As {@link #readFully}, but keeps streaming from one DataNode. One thread at a time. */
  void readOn(long offset, ByteBuffer into) throws IOException {
    FSDataInputStream in = stream();
    if (in.getPos() != offset) {
      in.seek(offset);
    }
    for (ByteBuffer rest = into.duplicate(); rest.hasRemaining();) {
      if (in.read(rest) < 0) {
        throw changed("it ends at " + in.getPos(), null);
      }
    }
    count(into.remaining());
  }

  private void count(int bytes) {
    counters.bytesRead.addAndGet(bytes);
    counters.hdfsBytes.addAndGet(bytes);
  }

  private synchronized FSDataInputStream stream() throws IOException {
    if (closed) {
      throw new IOException("Stream closed");
    }
    if (stream == null) {
      FSDataInputStream opened = null;
      try {
        opened = opener.open();
        checkVersion(opened);
        stream = opened;
      } catch (FileNotFoundException e) {
        throw changed("it is gone", e);
      } finally {
        if (stream == null) {
          IOUtils.closeStream(opened);
        }
      }
    }
    return stream;
  }

  /** Asks the stream itself, not the path, which could change again in between. */
  private void checkVersion(FSDataInputStream opened) throws IOException {
    if (!(opened instanceof HdfsDataInputStream)) {
      throw changed("it now leads out of HDFS", null);
    }
    HdfsDataInputStream hdfs = (HdfsDataInputStream) opened;
    if (hdfs.getVisibleLength() != expected.length) {
      throw changed("its length was " + expected.length + " and is " + hdfs.getVisibleLength(),
          null);
    }
    LastBlock last = lastOf(hdfs.getAllBlocks());
    if (!last.equals(expected.lastBlock)) {
      throw changed("its last block was " + expected.lastBlock + " and is " + last, null);
    }
  }

  private static LastBlock lastOf(List<LocatedBlock> blocks) {
    if (blocks.isEmpty()) {
      return LastBlock.OF_EMPTY_FILE;
    }
    ExtendedBlock last = blocks.get(blocks.size() - 1).getBlock();
    return new LastBlock(last.getBlockPoolId(), last.getBlockId(), last.getGenerationStamp());
  }

  private IOException changed(String how, Exception cause) {
    return new IOException(
        target.uri() + " changed while it was being read (" + how + "); open it again", cause);
  }

  synchronized void unbuffer() {
    if (stream != null) {
      stream.unbuffer();
    }
  }

  synchronized void close() {
    closed = true;
    IOUtils.closeStream(stream);
    stream = null;
  }
}
