package io.ringcache.hadoop.internal.stream;

import static io.ringcache.hadoop.testkit.TestSupport.counter;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.junit.After;
import org.junit.Rule;
import org.junit.Test;

/** An open stream lives through whatever HDFS's own does, with its server or without. */
public class OpenStreamIT {
  private static final byte[] CONTENT = randomBytes((2 << 20) + 70_001, 8);

  @Rule
  public final Server server = new Server();
  private final List<FSDataOutputStream> writers = new ArrayList<>();

  private interface Change {
    void apply(Path path) throws IOException;
  }

  @After
  public void closeWriters() throws IOException {
    for (FSDataOutputStream writer : writers) {
      writer.close();
    }
  }

  private FSDataOutputStream append(Path path) throws IOException {
    FSDataOutputStream out = Hdfs.direct().append(path);
    writers.add(out);
    out.write(new byte[100]);
    out.hflush();
    return out;
  }

  private Map<String, FSDataInputStream> openAndChange(FileSystem fs, String directory)
      throws IOException {
    FileSystem hdfs = Hdfs.direct();
    Map<String, Change> changes = Map.of(
        "append", path -> append(path).close(),
        "append under way", this::append,
        "rename", path -> hdfs.rename(path, path.suffix(".moved")),
        "rename its directory", path -> hdfs.rename(path.getParent(), path.getParent().suffix("2")),
        "chmod", path -> hdfs.setPermission(path, new FsPermission("600")),
        "concat onto it", path -> hdfs.concat(path, new Path[] {sibling(path)}),
        "concat it away", path -> hdfs.concat(sibling(path), new Path[] {path}),
        "rename and replace", path -> {
          hdfs.rename(path, path.suffix(".old"));
          Hdfs.write(hdfs, path.toString(), new byte[CONTENT.length]);
        },
        "delete under a snapshot", path -> {
          Hdfs.snapshot(path.getParent());
          hdfs.delete(path, false);
        });
    Map<String, FSDataInputStream> streams = new TreeMap<>();
    for (String name : changes.keySet()) {
      Path path = Hdfs.write(hdfs, directory + "/" + name + "/file", CONTENT);
      streams.put(name, fs.open(path));
      changes.get(name).apply(path);
    }
    Hdfs.heartbeat();
    return streams;
  }

  private static Path sibling(Path path) throws IOException {
    return Hdfs.write(Hdfs.direct(), path + ".other", new byte[1000]);
  }

  private static void assertAllRead(Map<String, FSDataInputStream> streams, int fromHdfs)
      throws IOException {
    for (String name : streams.keySet()) {
      try (FSDataInputStream in = streams.get(name)) {
        assertArrayEquals(name, CONTENT, in.readAllBytes());
        assertThat(counter(in, "ringcache_fallback_bytes")).as(name).isEqualTo(fromHdfs);
        byte[] tail = new byte[200];
        assertThat(in.read(CONTENT.length - 1, tail, 0, tail.length)).as(name).isOne();
        assertThat(tail[0]).as(name).isEqualTo(CONTENT[CONTENT.length - 1]);
      }
    }
  }

  @Test
  public void aHealthyServerGoesOnServing() throws IOException {
    try (FileSystem fs = Hdfs.as("alice", server.conf())) {
      assertAllRead(openAndChange(fs, "/open/healthy"), 0);
    }
  }

  @Test
  public void withoutItsServerAStreamReadsTheBlocksThatItOpened() throws IOException {
    try (FileSystem fs = Hdfs.as("alice", server.conf())) {
      Map<String, FSDataInputStream> streams = openAndChange(fs, "/open/killed");
      server.kill();
      assertAllRead(streams, CONTENT.length);
    }
  }

  @Test
  public void whatATruncationLeavesIsStillRead() throws Exception {
    Configuration conf = server.conf();
    conf.setInt("dfs.client.retry.window.base", 1);
    Path path = Hdfs.write(Hdfs.direct(), "/open/truncated", CONTENT);
    try (FileSystem fs = Hdfs.as("alice", conf); FSDataInputStream in = fs.open(path)) {
      Hdfs.truncate(path, 500_000);
      Hdfs.direct().rename(path, path.suffix(".moved"));
      server.kill();
      assertArrayEquals(Arrays.copyOf(CONTENT, 500_000), in.readNBytes(500_000));
    }
  }
}
