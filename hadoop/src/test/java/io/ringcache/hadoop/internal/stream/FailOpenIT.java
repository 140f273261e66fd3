package io.ringcache.hadoop.internal.stream;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TestName;

/** A real server that is killed, stopped or restarted under its readers. */
public class FailOpenIT {
  /** More than can be in flight. */
  private static final byte[] CONTENT = randomBytes((12 << 20) + 5, 3);
  private static final int HEAD = 1 << 20;

  @Rule
  public final Server server = new Server();
  @Rule
  public final TestName test = new TestName();
  private FileSystem fs;
  private Path path;

  @Before
  public void writeFile() throws IOException {
    fs = server.newFileSystem();
    path = Hdfs.write(Hdfs.direct(), "/fail-open/" + test.getMethodName(), CONTENT);
  }

  @After
  public void closeFileSystem() throws IOException {
    fs.close();
  }

  private FSDataInputStream openAndReadHead(FileSystem through) throws IOException {
    FSDataInputStream in = through.open(path);
    assertArrayEquals(Arrays.copyOf(CONTENT, HEAD), in.readNBytes(HEAD));
    assertThat(TestSupport.counter(in, "ringcache_fallbacks")).isZero();
    return in;
  }

  private static void assertReadsRest(FSDataInputStream in) throws IOException {
    assertArrayEquals(Arrays.copyOfRange(CONTENT, HEAD, CONTENT.length), in.readAllBytes());
  }

  @Test
  public void killedInMidStreamGoesOnFromHdfsAndReportsWhenBack() throws Exception {
    try (FSDataInputStream in = openAndReadHead(fs)) {
      server.kill();
      assertReadsRest(in);
      assertThat(TestSupport.counter(in, "ringcache_fallback_bytes")).isPositive();
      assertThat(TestSupport.counter(in, "stream_read_bytes")).isEqualTo(CONTENT.length);
      TestSupport.readEveryWay(in, CONTENT, 4, 150);
    }
    try (FSDataInputStream in = fs.open(path)) {
      assertArrayEquals(CONTENT, in.readAllBytes());
    }
    server.start();
    for (String cause : List.of("disconnected", "breaker_open")) {
      eventually(cause + " is reported",
          () -> server.metric("ringcache_client_fallbacks_total{cause=\"" + cause) == 1);
    }
    openAndReadHead(fs).close();
  }

  @Test
  public void killedUnderVectoredAndConcurrentReads() throws Exception {
    try (FSDataInputStream in = openAndReadHead(fs)) {
      TestSupport.inParallel(4, thread -> () -> {
        for (int round = 0; round < 10; round++) {
          if (thread == 0 && round == 3) {
            server.kill();
          }
          List<FileRange> ranges = List.of(FileRange.createFileRange(round * 1000L, 1_500_000),
              FileRange.createFileRange((8 + thread << 20) - round, 70_000));
          in.readVectored(ranges, thread < 2 ? ByteBuffer::allocate : ByteBuffer::allocateDirect);
          for (FileRange range : ranges) {
            assertThat(range.getData().get())
                .isEqualTo(ByteBuffer.wrap(CONTENT, (int) range.getOffset(), range.getLength()));
          }
        }
        return null;
      });
      assertThat(TestSupport.counter(in, "ringcache_fallbacks")).isOne();
    }
  }

  @Test
  public void aStoppedServerIsReadAround() throws Exception {
    Configuration conf = server.conf();
    conf.set(Settings.TIMEOUT, "6s");
    try (FileSystem tuned = FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf);
        FSDataInputStream in = openAndReadHead(tuned)) {
      server.signal("STOP");
      assertReadsRest(in);
      assertThat(TestSupport.counter(in, "ringcache_fallback_bytes")).isPositive();
      server.signal("CONT");
      eventually("the fallback is reported",
          () -> server.metric("ringcache_client_fallbacks_total") == 1);
    }
  }

  @Test
  public void aRestartedServerTakesTheStreamBack() throws Exception {
    try (FSDataInputStream in = openAndReadHead(fs)) {
      server.kill();
      server.start();
      assertReadsRest(in);
      assertThat(TestSupport.counter(in, "ringcache_reconnects")).isOne();
      assertThat(TestSupport.counter(in, "ringcache_fallback_bytes")).isZero();
    }
  }

  @Test
  public void aFileReplacedWithEqualSizeAndTimeIsNeverMixedIn() throws Exception {
    Configuration conf = server.conf();
    conf.setInt("dfs.client.retry.window.base", 1);
    try (FileSystem tuned = FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf);
        FSDataInputStream restarted = openAndReadHead(tuned);
        FSDataInputStream killed = openAndReadHead(tuned)) {
      long modified = Hdfs.direct().getFileStatus(path).getModificationTime();
      server.kill();
      Hdfs.write(Hdfs.direct(), path.toString(), new byte[CONTENT.length]);
      Hdfs.direct().setTimes(path, modified, -1);
      Hdfs.heartbeat();
      server.start();
      assertThatThrownBy(restarted::readAllBytes).hasMessageContaining("has changed");
      server.kill();
      assertThatThrownBy(killed::readAllBytes).hasMessageContaining("has changed");
    }
  }
}
