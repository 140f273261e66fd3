package io.ringcache.hadoop.testkit;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** What most tests need. */
public final class TestSupport {
  private static final long TIMEOUT_NS = SECONDS.toNanos(120);

  private TestSupport() {
  }

  public static byte[] randomBytes(int length, long seed) {
    byte[] bytes = new byte[length];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }

  public static void eventually(String what, Callable<Boolean> condition) throws Exception {
    for (long began = System.nanoTime(); !condition.call(); Thread.sleep(20)) {
      assertThat(System.nanoTime() - began).as("waiting until " + what).isLessThan(TIMEOUT_NS);
    }
  }

  public static long counter(FSDataInputStream stream, String name) {
    return stream.getIOStatistics().counters().get(name);
  }

  /** Reads the whole file, and checks that it came through the cache, or that it did not. */
  public static byte[] readAll(FileSystem from, Path path, boolean cached) throws IOException {
    try (FSDataInputStream in = from.open(path)) {
      byte[] bytes = in.readAllBytes();
      assertThat(in.getWrappedStream() instanceof CachedInputStream stream
          && stream.file.isServed()).as("%s is read through the cache", path).isEqualTo(cached);
      return bytes;
    }
  }

  /** Runs the task on that many threads at once, and rethrows what any of them throws. */
  public static void inParallel(int threads, IntFunction<Callable<Void>> task) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      List<Future<Void>> results = new ArrayList<>();
      for (int thread = 0; thread < threads; thread++) {
        results.add(pool.submit(task.apply(thread)));
      }
      for (Future<Void> result : results) {
        result.get();
      }
    } finally {
      pool.shutdownNow();
    }
  }

  /** A seeded mix of every way to read, each checked against {@code content}. */
  public static void readEveryWay(FSDataInputStream in, byte[] content, long seed, int steps)
      throws Exception {
    Random random = new Random(seed);
    int position = (int) in.getPos();
    for (int step = 0; step < steps; step++) {
      int wanted = 1 + random.nextInt(1 << random.nextInt(22));
      int elsewhere = random.nextInt(content.length + 1);
      ByteBuffer buffer = random.nextInt(4) == 0
          ? ByteBuffer.allocateDirect(wanted + 3) : ByteBuffer.allocate(wanted + 3);
      buffer.position(3);
      switch (random.nextInt(12)) {
        case 0 -> {
          in.seek(elsewhere);
          position = elsewhere;
        }
        case 1 -> position += (int) in.skip(wanted);
        case 2 -> expect(content, elsewhere, in.read(elsewhere, buffer), buffer);
        case 3 -> {
          byte[] array = new byte[wanted + 3];
          int bytes = in.read(elsewhere, array, 3, wanted);
          expect(content, elsewhere, bytes, ByteBuffer.wrap(array, 3 + Math.max(bytes, 0),
              wanted - Math.max(bytes, 0)));
        }
        case 4 -> assertThat(in.read())
            .isEqualTo(position == content.length ? -1 : content[position++] & 0xff);
        case 5 -> {
          if (random.nextInt(4) == 0) {
            in.unbuffer();
          }
        }
        case 6, 7, 8 -> position += expect(content, position, in.read(buffer), buffer);
        default -> {
          byte[] array = new byte[wanted + 3];
          int bytes = in.read(array, 3, wanted);
          position += expect(content, position, bytes,
              ByteBuffer.wrap(array).position(3 + Math.max(bytes, 0)));
        }
      }
      assertThat(in.getPos()).as("seed %d, step %d", seed, step).isEqualTo(position);
    }
  }

  private static int expect(byte[] content, int offset, int bytesRead, ByteBuffer filled) {
    int length = Math.min(filled.limit() - 3, content.length - offset);
    assertThat(bytesRead).isEqualTo(length == 0 ? -1 : length);
    assertThat(filled.flip().position(3)).isEqualTo(ByteBuffer.wrap(content, offset, length));
    return length;
  }
}
