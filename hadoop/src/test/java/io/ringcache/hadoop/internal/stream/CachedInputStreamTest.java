package io.ringcache.hadoop.internal.stream;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Wire;
import io.ringcache.hadoop.internal.transport.ConnectionPool;
import io.ringcache.hadoop.testkit.FakeServer;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileRange;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** What a stream returns, and what it asks of the server. */
public class CachedInputStreamTest {
  private static final int LENGTH = (9 << 20) + 77;
  private static final byte[] CONTENT = randomBytes(LENGTH, 1);

  @Rule
  public final TemporaryFolder folder = new TemporaryFolder();
  private FakeServer server;
  private FSDataInputStream in;

  @Before
  public void start() throws Exception {
    server = new FakeServer(CONTENT);
    in = FakeServer.open(server.client(), "/f");
  }

  @After
  public void stop() throws IOException {
    in.close();
    server.close();
  }

  @Test
  public void everyWayToReadGivesTheFileAndOpensItOnce() throws Exception {
    TestSupport.readEveryWay(in, CONTENT, 1, 1500);
    assertThat(server.opens).containsExactly(new FakeServer.Open(
        "ana", "hdfs://lake/f", Wire.OPEN_ONLY_IF_CACHED | Wire.OPEN_LOCATIONS, false));
  }

  @Test
  public void aCloseCancelsTheReadAheadAndKeepsTheConnection() throws Exception {
    try (FakeServer own = new FakeServer(CONTENT)) {
      CacheClient client = own.client();
      try (FSDataInputStream stream = FakeServer.open(client, "/f")) {
        stream.readFully(new byte[1 << 16]);
        stream.readFully(new byte[1 << 16]);
      }
      try (FSDataInputStream stream = FakeServer.open(client, "/f")) {
        assertThat(stream.read()).isEqualTo(CONTENT[0] & 0xff);
      }
      assertThat(own.cancels).hasValue(1);
      assertThat(own.connections).hasValue(1);
    }
  }

  @Test
  public void filesOfAwkwardSizesReadOverAUnixSocket() throws Exception {
    for (int length : new int[] {0, 1, 16_383, 16_384, 16_385, (1 << 20) + 1}) {
      byte[] content = randomBytes(length, length);
      try (FakeServer unix = new FakeServer(content, ServerSocketChannel
          .open(StandardProtocolFamily.UNIX)
          .bind(UnixDomainSocketAddress.of(folder.getRoot() + "/" + length)));
          FSDataInputStream small = FakeServer.open(unix.client(), "/f")) {
        TestSupport.readEveryWay(small, content, length, 100);
      }
    }
  }

  @Test
  public void tinyReadsInTwoPlacesShareTwoRequests() throws IOException {
    byte[] two = new byte[2];
    for (int offset = 0; offset < 4000; offset++) {
      in.seek((8 << 20) + offset);
      assertThat((byte) in.read()).isEqualTo(CONTENT[(8 << 20) + offset]);
      in.readFully(50_000 + offset, two);
      assertThat(two[1]).isEqualTo(CONTENT[50_001 + offset]);
    }
    assertThat(server.reads).hasValue(2);
    assertThat(TestSupport.counter(in, "stream_read_bytes")).isEqualTo(12_000);
  }

  @Test
  public void aSequentialReaderIsFetchedAheadOfInFewRequests() throws Exception {
    byte[] copy = new byte[LENGTH];
    for (int offset = 0; offset < LENGTH; offset += 4096) {
      in.readFully(copy, offset, Math.min(4096, LENGTH - offset));
      if (offset == 2 << 20) {
        eventually("the server is ahead", () -> server.bytesSent.get() > 3 << 20);
      }
    }
    assertArrayEquals(CONTENT, copy);
    assertThat(server.reads).hasValueLessThan(40);
    assertThat(server.bytesSent).hasValue(LENGTH);
  }

  @Test
  public void scatteredReadsFetchOnlyWhatTheyAskFor() throws IOException {
    for (int page = 0; page < 8; page++) {
      in.readFully((page << 20) + 5, new byte[4096]);
      in.seek((page << 20) + 300_000);
      in.readFully(new byte[100_000]);
    }
    assertThat(server.bytesSent).hasValue(8 * 104_096);
  }

  @Test
  public void aVectoredReadIsOneRequestPer4096Ranges() throws Exception {
    for (int count : new int[] {Wire.MAX_RANGES, Wire.MAX_RANGES + 1}) {
      server.reads.set(0);
      List<FileRange> ranges = new ArrayList<>();
      for (int range = count - 1; range >= 0; range--) {
        ranges.add(FileRange.createFileRange(range * 2000L, 700));
      }
      in.readVectored(ranges, length -> ByteBuffer.allocate(length + 9));
      for (FileRange range : ranges) {
        assertThat(range.getData().get())
            .isEqualTo(ByteBuffer.wrap(CONTENT, (int) range.getOffset(), 700));
      }
      assertThat(server.reads).hasValue(count == Wire.MAX_RANGES ? 1 : 2);
    }
  }

  @Test
  public void threadsShareAStreamAndEveryHandleRequiresItsVersion() throws Exception {
    TestSupport.inParallel(8, thread -> () -> {
      Random random = new Random(thread);
      for (int read = 0; read < 100; read++) {
        ByteBuffer buffer = ByteBuffer.allocate(1 + random.nextInt(1 << random.nextInt(20)));
        int offset = random.nextInt(LENGTH - buffer.capacity());
        in.readFully(offset, buffer);
        assertThat(buffer.flip()).isEqualTo(ByteBuffer.wrap(CONTENT, offset, buffer.limit()));
      }
      return null;
    });
    assertThat(server.opens).hasSizeLessThanOrEqualTo(16);
    assertThat(server.opens).filteredOn(open -> !open.requiresVersion()).hasSize(1);
    in.close();
    eventually("every handle is closed", () -> server.handles.get() == 0);
  }

  @Test
  public void streamsPastTheConnectionLimitShare() throws Exception {
    CacheClient client = server.client(Settings.MAX_CONNECTIONS, "2");
    List<FSDataInputStream> streams = new ArrayList<>();
    for (int stream = 0; stream < 6; stream++) {
      streams.add(FakeServer.open(client, "/f"));
    }
    assertThat(server.connections).hasValue(1 + 2);
    TestSupport.inParallel(6, thread -> () -> {
      try (FSDataInputStream own = streams.get(thread)) {
        TestSupport.readEveryWay(own, CONTENT, thread, 150);
      }
      return null;
    });
  }

  @Test
  public void streamsThatAreNeverClosedGiveTheirHandlesBack() throws Exception {
    CacheClient client = server.client(Settings.MAX_CONNECTIONS, "4");
    for (int stream = 0; stream < 300; stream++) {
      assertThat((byte) FakeServer.open(client, "/f").read()).isEqualTo(CONTENT[0]);
    }
    assertThat(server.connections).hasValueLessThanOrEqualTo(1 + 4);
    eventually("only the live stream has a handle", () -> {
      System.gc();
      return server.handles.get() == 1;
    });
  }

  @Test
  public void unclosedStreamsAreRefusedAtTheLimit() throws Exception {
    CacheClient client = server.client(Settings.MAX_CONNECTIONS, "1");
    List<FSDataInputStream> unclosed = new ArrayList<>();
    while (unclosed.size() < ConnectionPool.MAX_USES) {
      unclosed.add(FakeServer.open(client, "/f"));
    }
    assertThat(assertThrows(CacheException.class, () -> FakeServer.open(client, "/f")).reason())
        .isEqualTo(Cause.LIMIT_EXCEEDED);
    for (FSDataInputStream stream : unclosed) {
      stream.close();
    }
    FakeServer.open(client, "/f").close();
  }

  @Test
  public void aClosedStreamRefusesEvenBufferedBytes() throws IOException {
    in.readFully(new byte[2]);
    in.close();
    assertThatThrownBy(in::read).hasMessage("Stream closed");
    assertThatThrownBy(() -> in.readFully(0, new byte[1])).hasMessage("Stream closed");
  }
}
