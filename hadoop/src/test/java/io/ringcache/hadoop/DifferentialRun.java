package io.ringcache.hadoop;

import static io.ringcache.hadoop.testkit.TestSupport.counter;
import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** One seed of {@link DifferentialIT}. It prints each step, for whoever reads a failure. */
final class DifferentialRun implements Closeable {
  private static final int MAX_READERS = 10;

  private final Server server;
  private final boolean kills;
  private final Totals totals;
  private final Random random;
  private final RandomWriter writer;
  private final Path probe;
  private final FileSystem jar;
  private final FileSystem hdfs;
  private final List<Reader> readers = new ArrayList<>();
  private boolean isUp = true;

  /** Proof that the runs were not all HDFS's own doing. */
  static final class Totals {
    long hitBytes;
    long fallbackBytes;
    long servedAfterChange;
    long failedAsHdfsMay;

    @Override
    public String toString() {
      return ("%d bytes hit, %d bytes fell back, %d reads served after a change,"
          + " %d reads of lost bytes failed")
          .formatted(hitBytes, fallbackBytes, servedAfterChange, failedAsHdfsMay);
    }
  }

  /** Two streams that were opened together, on that version of the file. */
  private record Reader(Path path, RandomWriter.Inode file, int version, FSDataInputStream jar,
      FSDataInputStream hdfs) {
    byte[] content() {
      return file.versions.get(version);
    }

    List<byte[]> versionsSince() {
      return file.versions.subList(version, file.versions.size());
    }

    boolean isServed() {
      return jar.getWrappedStream() instanceof CachedInputStream stream && stream.file.isServed();
    }
  }

  DifferentialRun(Server server, int seed, boolean kills, Totals totals) throws IOException {
    this.server = server;
    this.kills = kills;
    this.totals = totals;
    random = new Random(seed);
    writer = new RandomWriter(new Path("/differential/" + seed), random);
    probe = Hdfs.write(Hdfs.direct(), "/differential/" + seed + "/probe", new byte[1]);
    jar = Hdfs.as("alice", withoutPauses(server.conf()));
    hdfs = Hdfs.as("alice", withoutPauses(Hdfs.conf()));
  }

  private static Configuration withoutPauses(Configuration conf) {
    conf.setInt("dfs.client.retry.window.base", 1);
    return conf;
  }

  void steps(int steps) throws Exception {
    for (int step = 0; step < steps; step++) {
      int choice = random.nextInt(10);
      if (kills && step % 100 == 60) {
        System.out.println("kill");
        server.kill();
        isUp = false;
      } else if (!isUp && step % 100 == 85) {
        restart();
      } else if (choice < 4) {
        System.out.println(writer.change());
      } else if (choice < 6) {
        open(writer.anyPath());
      } else if (choice < 7) {
        openAndReadAll(writer.anyPath());
      } else {
        for (Reader reader : readers) {
          if (random.nextInt(3) == 0 && !reader.file.isOverwritten) {
            read(reader);
          }
        }
      }
    }
    writer.close();
    for (int check = 0; check < 12; check++) {
      openAndReadAll(writer.anyPath());
    }
  }

  private void restart() throws Exception {
    System.out.println("restart");
    server.start();
    eventually("the server is used again", () -> {
      try (FSDataInputStream in = jar.open(probe)) {
        return in.getWrappedStream() instanceof CachedInputStream && in.read() == 0;
      }
    });
    isUp = true;
  }

  /** Null where HDFS refuses, as the jar then must. */
  private Reader openBoth(Path path) throws IOException {
    System.out.println("open " + path);
    FSDataInputStream truth;
    try {
      truth = hdfs.open(path);
    } catch (IOException refusal) {
      assertThatThrownBy(() -> jar.open(path)).isExactlyInstanceOf(refusal.getClass());
      return null;
    }
    RandomWriter.Inode file = writer.at(path);
    Reader reader = new Reader(path, file, file.versions.size() - 1, jar.open(path), truth);
    if (isUp && file.writer == null) {
      assertThat(reader.isServed()).as("%s is opened through the cache", path).isTrue();
    }
    return reader;
  }

  private void open(Path path) throws IOException {
    Reader reader = openBoth(path);
    if (reader != null) {
      readers.add(reader);
    }
    if (readers.size() > MAX_READERS) {
      close(readers.remove(random.nextInt(MAX_READERS)));
    }
  }

  private void openAndReadAll(Path path) throws IOException {
    Reader reader = openBoth(path);
    if (reader != null) {
      boolean wasServed = reader.isServed();
      assertArrayEquals("HDFS's " + path, reader.content(), reader.hdfs.readAllBytes());
      assertArrayEquals("the jar's " + path, reader.content(), reader.jar.readAllBytes());
      assertThat(reader.isServed()).as("%s is still served", path).isEqualTo(wasServed);
      close(reader);
    }
  }

  private void read(Reader reader) {
    int offset = random.nextInt(reader.content().length + 1);
    int length =
        Math.min(random.nextInt(1 << random.nextInt(21)), reader.content().length - offset);
    boolean positioned = random.nextBoolean();
    String what = "read %d at %d of %s as of change %d, %s".formatted(
        length, offset, reader.path, reader.version, positioned ? "positioned" : "in order");
    System.out.println(what);
    // The jar goes first, since a deleted block can only go from there to gone.
    byte[] got = tryRead(reader.jar, offset, length, positioned);
    byte[] truth = tryRead(reader.hdfs, offset, length, positioned);
    int intact =
        reader.versionsSince().stream().mapToInt(bytes -> bytes.length).min().orElseThrow();
    if (got == null) {
      // Past a truncation, what HDFS gives depends on when its stream last asked the NameNode.
      assertThat(truth == null || offset + length > intact).as("%s may fail", what).isTrue();
      totals.failedAsHdfsMay++;
      return;
    }
    if (!Arrays.equals(got, 0, length, reader.content(), offset, offset + length)) {
      for (int at = offset; at < offset + length; at++) {
        assertThat(at < intact ? reader.content()[at] == got[at - offset]
            : everHeld(reader, at, got[at - offset])).as("byte %d of %s", at, what).isTrue();
      }
    }
    totals.servedAfterChange += reader.isServed() && reader.versionsSince().size() > 1 ? 1 : 0;
  }

  /** A block that is truncated and appended to keeps its id, so HDFS gives its new bytes. */
  private static boolean everHeld(Reader reader, int at, byte value) {
    return reader.versionsSince().stream()
        .anyMatch(bytes -> at < bytes.length && bytes[at] == value);
  }

  /** Null if it fails. */
  private static byte[] tryRead(FSDataInputStream in, int offset, int length, boolean positioned) {
    byte[] bytes = new byte[length];
    try {
      if (positioned) {
        in.readFully(offset, bytes);
      } else {
        in.seek(offset);
        in.readFully(bytes);
      }
      return bytes;
    } catch (IOException | RuntimeException e) {
      System.out.println("  " + in.getWrappedStream().getClass().getSimpleName() + ": "
          + e.toString().lines().findFirst().orElseThrow());
      return null;
    } finally {
      // What is already on its way from a DataNode would outlive the block.
      in.unbuffer();
    }
  }

  private void close(Reader reader) throws IOException {
    if (reader.jar.getWrappedStream() instanceof CachedInputStream) {
      totals.hitBytes += counter(reader.jar, "ringcache_memory_bytes")
          + counter(reader.jar, "ringcache_disk_bytes");
      totals.fallbackBytes += counter(reader.jar, "ringcache_fallback_bytes");
    }
    reader.jar.close();
    reader.hdfs.close();
  }

  @Override
  public void close() throws IOException {
    for (Reader reader : readers) {
      close(reader);
    }
    writer.close();
    jar.close();
    hdfs.close();
  }
}
