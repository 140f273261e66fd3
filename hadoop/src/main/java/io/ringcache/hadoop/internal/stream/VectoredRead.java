package io.ringcache.hadoop.internal.stream;

import static java.util.Objects.requireNonNull;

import io.ringcache.hadoop.internal.protocol.Wire;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.FSExceptionMessages;
import org.apache.hadoop.fs.FileRange;

/** A vectored read as one request. As in HDFS, every range has its outcome when the call ends. */
final class VectoredRead {
  private final CachedInputStream stream;
  private final IntFunction<ByteBuffer> allocate;
  private final Consumer<ByteBuffer> release;

  VectoredRead(
      CachedInputStream stream, IntFunction<ByteBuffer> allocate, Consumer<ByteBuffer> release) {
    this.stream = stream;
    this.allocate = requireNonNull(allocate, "allocate");
    this.release = requireNonNull(release, "release");
  }

  void read(List<? extends FileRange> ranges) throws IOException {
    List<FileRange> readable = new ArrayList<>();
    for (FileRange range : validateAndSort(ranges)) {
      range.setData(new CompletableFuture<>());
      if (range.getLength() == 0) {
        range.getData().complete(newBuffer(range));
      } else if (range.getOffset() > stream.file.opened.length - range.getLength()) {
        range.getData().completeExceptionally(
            new EOFException(FSExceptionMessages.EOF_IN_READ_FULLY));
      } else {
        readable.add(range);
      }
    }
    for (int first = 0; first < readable.size(); first += Wire.MAX_RANGES) {
      readBatch(readable.subList(first, Math.min(readable.size(), first + Wire.MAX_RANGES)));
    }
  }

  /** Hadoop's own helper for this has a different name in almost every release. */
  private static List<FileRange> validateAndSort(List<? extends FileRange> ranges)
      throws EOFException {
    List<FileRange> sorted = new ArrayList<>(ranges);
    sorted.sort(Comparator.comparingLong(FileRange::getOffset));
    FileRange previous = null;
    for (FileRange range : sorted) {
      if (range.getLength() < 0) {
        throw new IllegalArgumentException("length is negative in " + range);
      }
      if (range.getOffset() < 0) {
        throw new EOFException("position is negative in range " + range);
      }
      if (previous != null && range.getOffset() - previous.getOffset() < previous.getLength()) {
        throw new IllegalArgumentException("Overlapping ranges " + previous + " and " + range);
      }
      previous = range;
    }
    return sorted;
  }

  private void readBatch(List<FileRange> ranges) {
    long[] offsets = ranges.stream().mapToLong(FileRange::getOffset).toArray();
    ByteBuffer[] buffers = ranges.stream().map(this::newBuffer).toArray(ByteBuffer[]::new);
    try {
      stream.readRanges(offsets, buffers);
      for (int range = 0; range < buffers.length; range++) {
        ranges.get(range).getData().complete(buffers[range]);
      }
    } catch (IOException e) {
      for (int range = 0; range < buffers.length; range++) {
        release.accept(buffers[range]);
        ranges.get(range).getData().completeExceptionally(e);
      }
    }
  }

  /** A pool may hand out more room than was asked for. */
  private ByteBuffer newBuffer(FileRange range) {
    ByteBuffer buffer = allocate.apply(range.getLength());
    buffer.limit(buffer.position() + range.getLength());
    return buffer;
  }
}
