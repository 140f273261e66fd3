package io.ringcache.hadoop.internal.stream;

import static java.util.Collections.emptyList;

import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.common.StreamCounters;
import io.ringcache.hadoop.internal.hdfs.LocatedBlocksCodec;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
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
public final class HdfsFallback {
  private static final int COPY_BYTES = 1 << 20;

  private final Opener opener;
  private final Target target;
  private final Opened expected;
  private final StreamCounters counters;
  /** Opened at the first need. Two, so that one's list of failed DataNodes is not the other's. */
  private final Map<Use, FSDataInputStream> streams = new EnumMap<>(Use.class);
  private boolean closed;
  private boolean streamingFailed;
  /** Past this offset a stream would ask for blocks by a path that names another file by now. */
  private long readableBytes = Long.MAX_VALUE;
  private IOException pathFailure;

  private enum Use { POSITIONED, SEQUENTIAL }

  /** Opens the file in HDFS. */
  public interface Opener {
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
    FSDataInputStream in = stream(Use.POSITIONED, offset + into.remaining());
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
  int readInOrder(long offset, ByteBuffer into) throws IOException {
    if (!streamingFailed) {
      FSDataInputStream in = stream(Use.SEQUENTIAL, offset + into.remaining());
      try {
        return readInOrder(in, offset, into);
      } catch (IOException e) {
        Interrupts.check();
        // Streaming asks for the rest of the block, which a truncation may have taken away. A
        // stream that HDFS had begun before would still give the bytes that are left.
        streamingFailed = true;
      }
    }
    return read(offset, into);
  }

  private int readInOrder(FSDataInputStream in, long offset, ByteBuffer into) throws IOException {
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

  private synchronized FSDataInputStream stream(Use use, long end) throws IOException {
    if (closed) {
      throw new IOException("Stream closed");
    }
    if (!streams.containsKey(use)) {
      streams.put(use, open());
    }
    if (end > readableBytes) {
      throw new IOException(pathFailure.getMessage(), pathFailure);
    }
    return streams.get(use);
  }

  /** An open locates only the first blocks of a large file. The rest must be found by its path. */
  private FSDataInputStream open() throws IOException {
    LocatedBlocks located = LocatedBlocksCodec.decode(expected);
    if (located == null) {
      return openByPath(null);
    }
    long locatedBytes =
        located.getLocatedBlocks().stream().mapToLong(LocatedBlocksCodec::end).max().orElse(0);
    // HDFS lists an incomplete last block apart from the others, and leaves it out of the length.
    if (locatedBytes < located.getFileLength()) {
      try {
        return openByPath(locatedBytes == 0 ? null : located.get(0));
      } catch (IOException e) {
        Interrupts.check();
        readableBytes = locatedBytes;
        pathFailure = e;
      }
    }
    return opener.open(located);
  }

  private FSDataInputStream openByPath(LocatedBlock first) throws IOException {
    FSDataInputStream opened = null;
    try {
      opened = opener.open(null);
      if (!(opened instanceof HdfsDataInputStream)) {
        throw changed("it now leads out of HDFS", null);
      }
      // The stream keeps these, so the path may change again.
      HdfsDataInputStream hdfs = (HdfsDataInputStream) opened;
      List<LocatedBlock> all = hdfs.getVisibleLength() == 0 ? emptyList() : hdfs.getAllBlocks();
      if (all.isEmpty() || !isSameFile(all, first)) {
        throw changed("it has other blocks", null);
      }
      return opened;
    } catch (IOException e) {
      IOUtils.closeStream(opened);
      throw e instanceof FileNotFoundException ? changed("it is gone", e) : e;
    }
  }

  /** A file keeps its first block through an append. If that is unknown, its last must match. */
  private boolean isSameFile(List<LocatedBlock> blocks, LocatedBlock first) {
    if (first != null) {
      return first.getBlock().equals(blocks.get(0).getBlock());
    }
    LocatedBlock last = blocks.get(blocks.size() - 1);
    return LocatedBlocksCodec.end(last) == expected.length
        && LocatedBlocksCodec.lastBlock(last).equals(expected.lastBlock);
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
