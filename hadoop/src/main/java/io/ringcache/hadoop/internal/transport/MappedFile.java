package io.ringcache.hadoop.internal.transport;

import io.ringcache.hadoop.internal.common.Log;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;

/** A file of any size, mapped for reading. Any use after {@link #unmap} would crash the JVM. */
final class MappedFile {
  /** A buffer holds less than 2 GiB. No frame's bytes cross a multiple of this. */
  private static final int PIECE_BYTES = 1 << 30;

  final long length;
  private final ByteBuffer[] pieces;

  MappedFile(String path) throws IOException {
    // Opening a pipe would block.
    if (!new File(path).isFile()) {
      throw new IOException(new File(path).getParent() + " is not here; the server has another"
          + " host or mount namespace");
    }
    try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
      length = file.length();
      pieces = new ByteBuffer[(int) ((length + PIECE_BYTES - 1) / PIECE_BYTES)];
      for (int piece = 0; piece < pieces.length; piece++) {
        long start = (long) piece * PIECE_BYTES;
        pieces[piece] = file.getChannel()
            .map(FileChannel.MapMode.READ_ONLY, start, Math.min(PIECE_BYTES, length - start));
      }
    }
  }

  /** Fills {@code into}. False if the range is not in the file. */
  boolean copy(long position, ByteBuffer into) {
    int start = (int) (position % PIECE_BYTES);
    int bytes = into.remaining();
    if (position < 0 || position >= length || position + bytes > length
        || bytes > PIECE_BYTES - start) {
      return false;
    }
    ByteBuffer from = pieces[(int) (position / PIECE_BYTES)].duplicate();
    from.position(start).limit(start + bytes);
    into.put(from);
    return true;
  }

  int intAt(int position) {
    return pieces[0].getInt(position);
  }

  /** Whether the memory has gone back. If not, it goes with the next collection that finds it. */
  boolean unmap() {
    try {
      for (ByteBuffer piece : pieces) {
        clean(piece);
      }
      return true;
    } catch (ReflectiveOperationException | RuntimeException e) {
      Log.LOG.fine(() -> "Leaving ringcache's shared memory to the collector: " + e);
      return false;
    }
  }

  /** Java has no public way before release 22. */
  private static void clean(ByteBuffer buffer) throws ReflectiveOperationException {
    if (System.getProperty("java.specification.version").startsWith("1.")) {
      Method cleanerOf = buffer.getClass().getMethod("cleaner");
      cleanerOf.setAccessible(true);
      Object cleaner = cleanerOf.invoke(buffer);
      cleaner.getClass().getMethod("clean").invoke(cleaner);
    } else {
      Class<?> unsafe = Class.forName("sun.misc.Unsafe");
      Field instance = unsafe.getDeclaredField("theUnsafe");
      instance.setAccessible(true);
      unsafe.getMethod("invokeCleaner", ByteBuffer.class).invoke(instance.get(null), buffer);
    }
  }
}
