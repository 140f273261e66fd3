package io.ringcache.hadoop.internal.client;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.ClassRule;
import org.junit.Test;

/** Cold paths go straight to HDFS, and the shadow cache still hears of them. */
public class RulesIT {
  @ClassRule
  public static final Server SERVER = new Server("{\"warehouse\": \"/rules\", \"databases\": "
      + "[{\"name\": \"d\", \"tables\": [{\"name\": \"t\", \"maxCachedPartitions\": 1}]}]}");

  private static final byte[] CONTENT = randomBytes(100_000, 6);

  private static boolean isCached(FileSystem fs, Path path) throws IOException {
    try (FSDataInputStream in = fs.open(path)) {
      assertArrayEquals(CONTENT, in.readAllBytes());
      return in.getWrappedStream() instanceof CachedInputStream;
    }
  }

  @Test
  public void coldPathsStopReachingTheServerButNewPartitionsStillDo() throws Exception {
    Path cold = Hdfs.write(Hdfs.direct(), "/rules/cold/f", CONTENT);
    Path first = Hdfs.write(Hdfs.direct(), "/rules/d.db/t/day=9/f", CONTENT);
    try (FileSystem fs = SERVER.newFileSystem()) {
      assertThat(isCached(fs, first)).isTrue();
      assertThat(isCached(fs, cold)).isFalse();
      long opens = SERVER.metric("ringcache_open_seconds_count");
      assertThat(isCached(fs, cold)).isFalse();
      assertThat(SERVER.metric("ringcache_open_seconds_count")).isEqualTo(opens);
      Path second = Hdfs.write(Hdfs.direct(), "/rules/d.db/t/day=10/f", CONTENT);
      assertThat(isCached(fs, second)).isTrue();
      assertThat(isCached(fs, first)).isFalse();
    }
  }

  @Test
  public void everyWayOfReadingAColdFileIsReported() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/rules/reported/f", CONTENT);
    try (FileSystem fs = SERVER.newFileSystem(); FSDataInputStream in = fs.open(path)) {
      in.readNBytes(1);
      in.seek(500);
      in.readNBytes(20);
      assertThat(in.skip(7)).isEqualTo(7);
      in.readNBytes(300);
      for (int range = 0; range < 100; range++) {
        in.readFully(100 * range, new byte[40]);
      }
      FileRange range = FileRange.createFileRange(30_000, 50_000);
      in.readVectored(List.of(range), ByteBuffer::allocate);
      assertThat(range.getData().get()).isEqualTo(ByteBuffer.wrap(CONTENT, 30_000, 50_000));
    }
    String passed = "ringcache_table_read_bytes_total{table=\"/rules/reported\",result=\"passed\"}";
    eventually("the reads are counted", () -> SERVER.metric(passed) == 54_321);
  }
}
