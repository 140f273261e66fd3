package io.ringcache.hadoop.internal.client;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.FakeServer;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.fs.FSDataInputStream;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** A misbehaving server must be given up on, for the right cause, and never believed. */
public class FaultTest {
  private static final byte[] CONTENT = randomBytes(512 << 10, 2);

  private FakeServer server;

  @Before
  public void start() throws IOException {
    server = new FakeServer(CONTENT);
  }

  @After
  public void stop() throws IOException {
    server.close();
  }

  private static void assertReads(FSDataInputStream in) throws IOException {
    byte[] bytes = new byte[CONTENT.length];
    in.readFully(0, bytes);
    assertArrayEquals(CONTENT, bytes);
  }

  private static Cause refusal(CacheClient client, String path) {
    return assertThrows(CacheException.class, () -> FakeServer.open(client, path)).reason();
  }

  /** With a short timeout, a loaded machine may miss it even for a healthy server. */
  private static FSDataInputStream openWithRetries(CacheClient client) throws Exception {
    List<FSDataInputStream> opened = new ArrayList<>();
    eventually("an open succeeds", () -> {
      try {
        return opened.add(FakeServer.open(client, "/f"));
      } catch (CacheException e) {
        return false;
      }
    });
    return opened.get(0);
  }

  @Test
  public void eachBadReplyFallsBackWithItsCause() throws Exception {
    Map<FakeServer.Fault, Cause> causes = Map.of(
        FakeServer.Fault.HANG_UP, Cause.DISCONNECTED, FakeServer.Fault.GARBAGE, Cause.PROTOCOL,
        FakeServer.Fault.BAD_CRC, Cause.CHECKSUM, FakeServer.Fault.MISSING, Cause.PROTOCOL,
        FakeServer.Fault.REPEATED, Cause.PROTOCOL, FakeServer.Fault.STRAY, Cause.PROTOCOL,
        FakeServer.Fault.FAILURE, Cause.ORIGIN_UNAVAILABLE);
    for (FakeServer.Fault fault : causes.keySet()) {
      try (FakeServer faulty = new FakeServer(CONTENT);
          FSDataInputStream in = FakeServer.open(faulty.client(), "/f")) {
        faulty.fault = fault;
        assertThatThrownBy(() -> assertReads(in)).as("%s", fault).hasMessage("fell back to HDFS");
        assertThat(faulty.client().fallbacks.total(causes.get(fault))).as("%s", fault).isOne();
      }
    }
  }

  @Test
  public void aHungServerCostsOneTimeoutAndHearsOfItLater() throws Exception {
    CacheClient client = server.client(Settings.TIMEOUT, "900ms");
    try (FSDataInputStream first = openWithRetries(client);
        FSDataInputStream second = openWithRetries(client)) {
      server.fault = FakeServer.Fault.SILENT;
      assertThatThrownBy(() -> assertReads(first)).hasMessage("fell back to HDFS");
      assertThatThrownBy(() -> assertReads(second)).hasMessage("fell back to HDFS");
    }
    assertThat(client.fallbacks.total(Cause.TIMEOUT)).isOne();
    assertThat(refusal(client, "/f")).isEqualTo(Cause.BREAKER_OPEN);
    server.fault = FakeServer.Fault.NONE;
    eventually("the fallback is reported", () -> server.reports.contains("timeout=1"));
    openWithRetries(client).close();
  }

  @Test
  public void aSlowOriginIsWaitedForWhileTheServerAnswersPings() throws Exception {
    // Each ping follows a third of the timeout in silence, so this outlasts the timeout.
    server.pingsBeforeData = 4;
    try (FSDataInputStream in = openWithRetries(server.client(Settings.TIMEOUT, "4500ms"))) {
      assertReads(in);
    }
    assertThat(server.pings).hasValueGreaterThanOrEqualTo(4);
  }

  @Test
  public void aStalledReadIsGivenUpWithoutOpeningTheBreaker() throws Exception {
    CacheClient client = server.client(Settings.TIMEOUT, "4500ms", Settings.STALL_TIMEOUT, "1s");
    server.fault = FakeServer.Fault.STALL;
    try (FSDataInputStream in = FakeServer.open(client, "/f")) {
      assertThatThrownBy(() -> assertReads(in)).hasMessage("fell back to HDFS");
    }
    assertThat(client.fallbacks.total(Cause.STALLED)).isOne();
    FakeServer.open(client, "/f").close();
  }

  @Test
  public void lostConnectionsAreReplacedAndTheVersionDemanded() throws Exception {
    try (FSDataInputStream in = FakeServer.open(server.client(), "/f")) {
      for (int loss = 1; loss <= CircuitBreaker.FAILURE_THRESHOLD + 1; loss++) {
        FakeServer.open(server.client(), "/idle").close();
        server.hangUpOnAll();
        assertReads(in);
        assertThat(server.opens.get(server.opens.size() - 1).requiresVersion()).isTrue();
        assertThat(TestSupport.counter(in, "ringcache_reconnects")).isEqualTo(loss);
      }
    }
  }

  @Test
  public void failuresAboutFilesNeverOpenTheBreaker() throws Exception {
    for (int code : new int[] {1, 3, 4, 7, 9, 10, 11, 12, 13, 14, 16}) {
      server.refusal = code;
      for (int open = 0; open <= CircuitBreaker.FAILURE_THRESHOLD; open++) {
        assertThat(refusal(server.client(), "/f")).isEqualTo(Cause.ofCode(code));
      }
    }
    assertThat(server.connections).hasValue(1);
  }

  @Test
  public void anUnknownOriginIsRememberedForItsDirectory() throws Exception {
    server.refusal = 8;
    for (int file = 0; file < 50; file++) {
      assertThat(refusal(server.client(), "/scratch/" + file)).isEqualTo(Cause.UNKNOWN_ORIGIN);
    }
    assertThat(server.opens).hasSizeLessThan(10);
    server.refusal = 0;
    FakeServer.open(server.client(), "/warehouse/f").close();
  }

  @Test
  public void theNextServerTakesOverOpensAndStreams() throws Exception {
    try (FakeServer spare = new FakeServer(CONTENT)) {
      CacheClient client =
          server.client(Settings.SERVERS, server.address() + "," + spare.address());
      try (FSDataInputStream in = FakeServer.open(client, "/f")) {
        assertReads(in);
        assertThat(spare.opens).isEmpty();
        server.close();
        assertReads(in);
      }
      FakeServer.open(client, "/g").close();
      assertThat(spare.opens).extracting(FakeServer.Open::requiresVersion)
          .containsExactly(true, false);
    }
  }

  @Test
  public void killedTasksHarmNeitherTheirNeighboursNorTheBreaker() throws Exception {
    CacheClient client = server.client(Settings.MAX_CONNECTIONS, "1");
    try (FSDataInputStream victim = FakeServer.open(client, "/victim");
        FSDataInputStream neighbour = FakeServer.open(client, "/neighbour")) {
      Thread reader = Thread.currentThread();
      server.fault = FakeServer.Fault.STALL;
      for (int kill = 1; kill <= CircuitBreaker.FAILURE_THRESHOLD + 1; kill++) {
        int reads = kill;
        Thread killer = new Thread(() -> {
          while (server.reads.get() < reads) {
            Thread.yield();
          }
          reader.interrupt();
        });
        killer.start();
        assertThrows(InterruptedIOException.class, () -> assertReads(victim));
        assertThrows(InterruptedIOException.class, () -> assertReads(victim));
        assertThat(Thread.interrupted()).isTrue();
        killer.join();
      }
      server.fault = FakeServer.Fault.NONE;
      assertReads(neighbour);
      assertReads(victim);
    }
    assertThat(Cause.values()).allMatch(cause -> client.fallbacks.total(cause) == 0);
  }
}
