package io.ringcache.hadoop;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.io.IOUtils;

/** HDFS's own stream on the blocks that the file had when it was opened through the cache. */
final class HdfsFallback {
  private static final int COPY_BYTES = 1 << 20;

  private final Opener opener;
  private final Target target;
  private final Opened expected;
  private final StreamCounters counters;
  /** Opened at the first need. Two, so that one's list of failed DataNodes is not the other's. */
  private final Map<Use, FSDataInputStream> streams = new EnumMap<>(Use.class);
  private boolean closed;
  private boolean streamingFailed;

  private enum Use { POSITIONED, SEQUENTIAL }

  interface Opener {
    /** With null, the NameNode locates the blocks. */
    FSDataInputStream open(LocatedBlocks blocks) throws IOException;
  }

  HdfsFallback(Opener opener, Target target, Opened expected, StreamCounters counters) {
    this.opener = opener;
    this.target = target;
    this.expected = expected;
    this.counters = counters;
  }

  /**
   * Fills the buffer's remaining space without moving its position, and returns how much it filled:
   * less only if HDFS has found the file truncated. Thread-safe.
   */
  int read(long offset, ByteBuffer into) throws IOException {
    FSDataInputStream in = stream(Use.POSITIONED);
    ByteBuffer rest = into.duplicate();
    // Hadoop 2 has no positioned read into a ByteBuffer.
    byte[] copy = rest.hasArray() ? null : new byte[Math.min(rest.remaining(), COPY_BYTES)];
    while (rest.hasRemaining()) {
      long at = offset + rest.position() - into.position();
      int bytes = copy == null
          ? in.read(at, rest.array(), rest.arrayOffset() + rest.position(), rest.remaining())
          : in.read(at, copy, 0, Math.min(copy.length, rest.remaining()));
      if (bytes < 0) {
        break;
      } else if (copy == null) {
        rest.position(rest.position() + bytes);
      } else {
        rest.put(copy, 0, bytes);
      }
    }
    return count(rest.position() - into.position());
  }

  /** As {@link #read}, but keeps streaming from one DataNode. One thread at a time. */
  int readOn(long offset, ByteBuffer into) throws IOException {
    if (!streamingFailed) {
      FSDataInputStream in = stream(Use.SEQUENTIAL);
      try {
        return readOn(in, offset, into);
      } catch (IOException e) {
        Link.checkInterrupt();
        // Streaming asks for the rest of the block, which a truncation may have taken away. A
        // stream that HDFS had begun before would still give the bytes that are left.
        streamingFailed = true;
      }
    }
    return read(offset, into);
  }

  private int readOn(FSDataInputStream in, long offset, ByteBuffer into) throws IOException {
    if (in.getPos() != offset) {
      in.seek(offset);
    }
    ByteBuffer rest = into.duplicate();
    for (int bytes = 0; bytes >= 0 && rest.hasRemaining();) {
      bytes = in.read(rest);
    }
    return count(rest.position() - into.position());
  }

  private int count(int bytes) {
    counters.bytesRead.addAndGet(bytes);
    counters.hdfsBytes.addAndGet(bytes);
    return bytes;
  }

  private synchronized FSDataInputStream stream(Use use) throws IOException {
    if (closed) {
      throw new IOException("Stream closed");
    }
    if (!streams.containsKey(use)) {
      FSDataInputStream opened = null;
      try {
        LocatedBlocks blocks = LocatedBlocksCodec.decode(expected);
        opened = opener.open(blocks);
        if (blocks == null) {
          checkVersion(opened);
        }
        streams.put(use, opened);
      } catch (FileNotFoundException e) {
        throw changed("it is gone", e);
      } finally {
        if (!streams.containsKey(use)) {
          IOUtils.closeStream(opened);
        }
      }
    }
    return streams.get(use);
  }

  /** For a server that sent no blocks. Asks the stream, as the path could change again. */
  private void checkVersion(FSDataInputStream opened) throws IOException {
    if (!(opened instanceof HdfsDataInputStream)) {
      throw changed("it now leads out of HDFS", null);
    }
    HdfsDataInputStream hdfs = (HdfsDataInputStream) opened;
    if (hdfs.getVisibleLength() != expected.length) {
      throw changed("its length was " + expected.length + " and is " + hdfs.getVisibleLength(),
          null);
    }
    // Only a file with bytes is read, so it has a block.
    List<LocatedBlock> blocks = hdfs.getAllBlocks();
    LastBlock last = LocatedBlocksCodec.lastBlock(blocks.get(blocks.size() - 1));
    if (!last.equals(expected.lastBlock)) {
      throw changed("its last block was " + expected.lastBlock + " and is " + last, null);
    }
  }

  private IOException changed(String how, Exception cause) {
    return new IOException(
        target.uri() + " changed while it was being read (" + how + "); open it again", cause);
  }

  synchronized void unbuffer() {
    streams.values().forEach(FSDataInputStream::unbuffer);
  }

  synchronized void close() {
    closed = true;
    streams.values().forEach(IOUtils::closeStream);
    streams.clear();
  }
}
