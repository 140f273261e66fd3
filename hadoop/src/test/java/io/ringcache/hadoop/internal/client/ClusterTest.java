package io.ringcache.hadoop.internal.client;

import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Member;
import io.ringcache.hadoop.internal.protocol.Ring;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.junit.Test;

/** Which member a read goes to. */
public class ClusterTest {
  @Test
  public void affinityDecidesWhenTheNodeOnThisHostComesFirst() {
    // Choosing a node connects to none.
    List<Member> members = List.of(new Member("here", "127.0.0.1:1", 1, true),
        new Member("b", "[::b]:1", 1, true), new Member("c", "[::c]:1", 1, true));
    Ring ring = new Ring(1, false, 1, 2, members, null);
    Ring alone = new Ring(2, false, 1, 2, members.subList(0, 1), null);
    Map.of("none", 1, "soft", 2, "local", 3).forEach((affinity, count) -> {
      Configuration conf = new Configuration(false);
      conf.set(Settings.AFFINITY, affinity);
      Cluster cluster = new Cluster(new Settings(conf, false), Collections.singletonList(null));
      CacheServer here = cluster.candidates(alone, "/f", 0).get(0);
      for (int at = 0; at < 50; at++) {
        assertThat(cluster.candidates(ring, "/f", at).get(0) == here).as(affinity).isEqualTo(
            ring.rank(ring.position("/f", at), count, it -> true).contains(members.get(0)));
      }
      cluster.serversInUse().forEach(CacheServer::retire);
    });
  }
}
