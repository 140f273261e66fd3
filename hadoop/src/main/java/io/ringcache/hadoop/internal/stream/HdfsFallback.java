package io.ringcache.hadoop.internal.stream;

import static java.util.Collections.emptyList;

import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.hdfs.LocatedBlocksCodec;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.IntConsumer;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.io.IOUtils;

/** HDFS's own stream on the blocks that the file had when it was opened through the cache. */
public final class HdfsFallback extends Fallback {
  private final Opener opener;
  private boolean streamingFailed;
  /** Past this offset a stream would ask for blocks by a path that names another file by now. */
  private long readableBytes = Long.MAX_VALUE;
  private IOException pathFailure;

  /** Opens the file in HDFS. */
  public interface Opener {
    /** With null, the NameNode locates the blocks. */
    FSDataInputStream open(LocatedBlocks blocks) throws IOException;
  }

  public HdfsFallback(Opener opener, Target target, Opened expected, IntConsumer bytesRead) {
    super(target, expected, bytesRead);
    this.opener = opener;
  }

  @Override
  boolean allowsSeekPastEnd() {
    return false;
  }

  @Override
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
    return fill(offset, into, (position, array, start, length) -> in.read(array, start, length));
  }

  @Override
  synchronized FSDataInputStream stream(Use use, long end) throws IOException {
    FSDataInputStream stream = super.stream(use, end);
    if (end > readableBytes) {
      throw new IOException(pathFailure.getMessage(), pathFailure);
    }
    return stream;
  }

  /** Asks the NameNode only where HDFS's own stream would. */
  List<LocatedBlock> allBlocks() throws IOException {
    return ((HdfsDataInputStream) stream(Use.POSITIONED, expected.length)).getAllBlocks();
  }

  ExtendedBlock blockAt(long offset) throws IOException {
    return allBlocks().stream().filter(block -> offset < LocatedBlocksCodec.end(block))
        .findFirst().map(LocatedBlock::getBlock).orElse(null);
  }

  /** Null unless a DataNode is being read in order. */
  DatanodeInfo currentDataNode() {
    FSDataInputStream in = streamInUse(Use.SEQUENTIAL);
    return in == null ? null : ((HdfsDataInputStream) in).getCurrentDatanode();
  }

  /** An open locates only the first blocks of a large file. The rest must be found by its path. */
  @Override
  FSDataInputStream open() throws IOException {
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
}
