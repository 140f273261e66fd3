package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.StreamCounters;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.transport.Connection;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.junit.Test;

/** Checks the codec against the golden frames that the Rust side checks too. */
public class WireTest {
  private static final long ID = 258;
  private static final Target TARGET = new Target("ana", "hdfs://lake", "/a b/ü+%.orc");
  private static final byte[] VERSION = HexFormat.of().parseHex("000102030405060708090a0b0c0d0e0f");

  static ByteBuffer golden(String name) throws IOException {
    String line = Files.readAllLines(Paths.get("../crates/protocol/tests/vectors.txt")).stream()
        .filter(each -> each.startsWith(name + " ")).findFirst().orElseThrow();
    return ByteBuffer.wrap(HexFormat.of().parseHex(line.split(" ")[1]))
        .order(ByteOrder.LITTLE_ENDIAN);
  }

  static ByteBuffer body(String name, int kind) throws IOException {
    ByteBuffer frame = golden(name);
    assertThat(frame.getShort(4)).isEqualTo((short) kind);
    return frame.position(Wire.HEADER_BYTES);
  }

  @Test
  public void theRulesMessagesMatchTheGoldenFrames() throws Exception {
    assertThat(Wire.getPrefixes(258, "hdfs://lake", 9)).isEqualTo(golden("get-prefixes"));
    BypassReport read =
        new BypassReport(TARGET, 5_000_000_016L, new long[] {0, 4096, 5_000_000_000L, 16});
    assertThat(Wire.bypassed(258, List.of(read))).isEqualTo(golden("bypassed"));

    Prefixes prefixes = Wire.prefixes(body("prefixes", Wire.PREFIXES));
    assertThat(List.of(prefixes.tag, prefixes.keepMs)).containsExactly(10L, 60_000L);
    assertThat(List.of("/", "/a", "/a/f", "/a/ü/f", "/a/üb", "/ab")).filteredOn(prefixes::denies)
        .containsExactly("/", "/a/ü/f", "/ab");
  }

  @Test
  public void requestsMatchTheGoldenFrames() throws IOException, CacheException {
    assertThat(Wire.hello(ID, "test", 0, new byte[0])).isEqualTo(golden("hello"));
    assertThat(Wire.open(ID, TARGET, Wire.OPEN_ONLY_IF_CACHED, null, "")).isEqualTo(golden("open"));
    assertThat(Wire.open(ID, TARGET, Wire.OPEN_FRESH, VERSION, ""))
        .isEqualTo(golden("open-version"));
    Transfer transfer = new Transfer(new long[] {0, 5_000_000_000L},
        new ByteBuffer[] {ByteBuffer.allocate(4096), ByteBuffer.allocate(16)}, null);
    assertThat(Wire.read(ID, 7, transfer)).isEqualTo(golden("read"));
    assertThat(Wire.open(ID, new Target("ana", TARGET.origin, TARGET.path, "q1"), 2, null, ""))
        .isEqualTo(golden("open-context"));
    assertThat(Wire.cancel(ID, 7)).isEqualTo(golden("cancel"));
    assertThat(Wire.close(ID, 7)).isEqualTo(golden("close"));
    assertThat(SharingWire.share(ID)).isEqualTo(golden("share"));
    assertThat(SharingWire.attach(ID, "no")).isEqualTo(golden("attach"));
    assertThat(SharingWire.offer(body("offer", SharingWire.OFFER)).window).isEqualTo("/w");
    assertThat(SharingWire.copied(ID, 5_000_000_000L)).isEqualTo(golden("copied"));
    assertThat(Wire.received(ID, 5_000_000_000L)).isEqualTo(golden("received"));
    assertThat(Wire.report(ID, Map.of(Cause.TIMEOUT, 3L))).isEqualTo(golden("report"));
    assertThat(Wire.open(ID, TARGET, Wire.OPEN_KEEP, null, "u"))
        .isEqualTo(golden("open-presigned"));
    assertThat(Wire.missed(ID, List.of(new Miss(TARGET, Cause.TIMEOUT, 3))))
        .isEqualTo(golden("missed"));
  }

  @Test
  public void goldenRepliesDecode() throws Exception {
    assertThat(Wire.welcome(body("welcome", Wire.WELCOME))).hasToString("node n1, version 0.1.0");
    Welcome welcome = Wire.welcome(body("welcome-origins", Wire.WELCOME));
    assertThat(welcome.maxStalenessMs).isEqualTo(5000);
    for (String name : List.of("hdfs://Lake", "hdfs://b", "hdfs://a:8020")) {
      assertThat(welcome.nameNodes(URI.create(name))).containsExactly("a:8020", "b:8020");
    }
    assertThat(welcome.nameNodes(URI.create("hdfs://a:9000"))).isEmpty();
    CacheException failure = Wire.failure(body("failure", Wire.FAILURE));
    assertThat(failure.reason()).isEqualTo(Cause.NOT_FOUND);
    assertThat(failure).hasMessage("gone");
    Opened opened = Wire.opened(body("opened", Wire.OPENED));
    assertThat(opened.handle).isEqualTo(7);
    assertThat(opened.version).isEqualTo(VERSION);
    assertThat(opened.length).isEqualTo(5_000_000_016L);
    assertThat(opened.lastBlock).isEqualTo(new LastBlock("BP-1", -9223372036854775792L, 1001));
    assertThat(opened.locatedBlocks).isEmpty();
    assertThat(Wire.opened(body("opened-locations", Wire.OPENED)).locatedBlocks)
        .containsExactly(8, 1);
    assertThat(Wire.opened(body("opened-etag", Wire.OPENED)).etag).isEqualTo("e");
  }

  @Test
  public void goldenDataLandsAtItsOffset() throws Exception {
    try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      ByteBuffer second = ByteBuffer.allocate(4);
      StreamCounters counters = new StreamCounters();
      TestSupport.inParallel(2, role -> () -> {
        if (role == 0) {
          try (Socket socket = listener.accept()) {
            socket.getOutputStream().write(golden("welcome").putLong(8, 1).array());
            socket.getOutputStream().write(golden("data").putLong(8, 2).array());
            socket.getOutputStream().write(golden("done").putLong(8, 2).array());
            socket.getInputStream().readAllBytes();
          }
          return null;
        }
        Configuration conf = new Configuration(false);
        conf.set(Settings.TIMEOUT, "120s");
        Connection connection = new Connection(
            Endpoint.parse("127.0.0.1:" + listener.getLocalPort()), new Settings(conf, false));
        try {
          connection.finish(connection.startRead(7, new Transfer(new long[] {0, 5_000_000_000L},
              new ByteBuffer[] {ByteBuffer.allocate(0), second}, counters)));
        } finally {
          connection.close();
        }
        return null;
      });
      assertThat(second).isEqualTo(UTF_8.encode("PAR1"));
      assertThat(counters.byName().get("ringcache_disk_bytes")).hasValue(4);
    }
  }

  @Test
  public void everyTruncatedReplyIsAProtocolError() throws IOException {
    for (int end = Wire.HEADER_BYTES; end < golden("opened").limit(); end++) {
      ByteBuffer cut = body("opened", Wire.OPENED).limit(end);
      assertThat(assertThrows(CacheException.class, () -> Wire.opened(cut)).reason())
          .isEqualTo(Cause.PROTOCOL);
    }
    ByteBuffer hugeMessage = body("failure", Wire.FAILURE).putInt(18, Integer.MAX_VALUE);
    assertThat(Wire.failure(hugeMessage).reason()).isEqualTo(Cause.PROTOCOL);
  }

  @Test
  public void whatALaterServerMightSayIsUnderstoodOrRefused() throws IOException {
    ByteBuffer newCode = body("failure", Wire.FAILURE).putShort(16, (short) 999);
    assertThat(Wire.failure(newCode).reason()).isEqualTo(Cause.INTERNAL);
    ByteBuffer newVersion = body("welcome", Wire.WELCOME).putShort(16, (short) 2);
    assertThatThrownBy(() -> Wire.welcome(newVersion)).hasMessageContaining("protocol 2");
  }
}
