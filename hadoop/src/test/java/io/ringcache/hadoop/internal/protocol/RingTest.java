package io.ringcache.hadoop.internal.protocol;

import static io.ringcache.hadoop.internal.protocol.WireTest.body;
import static io.ringcache.hadoop.internal.protocol.WireTest.golden;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.CacheException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.Test;

/** Checks placement and the cluster's messages against the vectors that Rust checks too. */
public class RingTest {
  private static List<String[]> vectors(String kind) throws IOException {
    return Files.readAllLines(Paths.get("../crates/protocol/tests/ring.txt")).stream()
        .map(line -> line.split(" ", 5)).filter(fields -> fields[0].equals(kind)).toList();
  }

  @Test
  public void placementMatchesTheSharedVectors() throws Exception {
    List<Member> members = vectors("member").stream()
        .map(fields -> new Member(fields[1], "host:1", Long.parseLong(fields[2]), true)).toList();
    Ring ring = new Ring(1, false, 128 << 20, 2, members, null);
    assertThat(vectors("place")).hasSize(40);
    for (String[] place : vectors("place")) {
      long position = ring.position(place[4], Long.parseLong(place[1]));
      assertThat(position).as(place[4]).isEqualTo(Long.parseLong(place[2]));
      List<String> ranking = List.of(place[3].split(","));
      for (int count = 0; count < 8; count++) {
        assertThat(ring.rank(position, count, member -> true).stream().map(member -> member.id))
            .containsExactlyElementsOf(ranking.subList(0, Math.min(count, ranking.size())));
      }
      assertThat(ring.rank(position, 1, member -> !member.id.equals(ranking.get(0))).get(0).id)
          .isEqualTo(ranking.get(1));
    }
  }

  @Test
  public void theMessagesMatchTheGoldenFrames() throws Exception {
    assertThat(ClusterWire.getRing(258, 9)).isEqualTo(golden("get-ring"));
    assertThat(ClusterWire.getLoad(258)).isEqualTo(golden("get-load"));
    Load load = ClusterWire.load(body("load", ClusterWire.LOAD));
    assertThat(load.bytesPerSecond).isEqualTo(5_000_000_000L);
    assertThat(load.hot).containsExactly(7L);

    Ring ring = ClusterWire.ring(body("ring", ClusterWire.RING), null);
    assertThat(List.of(ring.tag, ring.frozen, ring.stripeBytes, ring.replicas))
        .isEqualTo(List.of(10L, false, 128L << 20, 2));
    assertThat(ring.members).hasToString("[n1 at w1:7460]");
    assertThat(ring.members.get(0).capacityBytes).isEqualTo(500_000_000_000L);
    assertThat(ClusterWire.ring(body("ring", ClusterWire.RING), ring)).isSameAs(ring);
  }

  @Test
  public void everyCutOfARingIsRefused() throws Exception {
    for (int end = Wire.HEADER_BYTES; end < golden("ring").limit(); end++) {
      ByteBuffer cut = body("ring", ClusterWire.RING).limit(end);
      assertThrows(CacheException.class, () -> ClusterWire.ring(cut, null));
    }
  }

  @Test
  public void theIdlerReplicaGetsMoreOfAHotStripe() {
    long[] loads = {3_000_000, 1_000_000};
    assertThat(IntStream.range(0, 100).map(it -> Load.spread(loads, (it + 0.5) / 100)).sum())
        .isEqualTo(90);
  }
}
