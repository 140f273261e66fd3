package io.ringcache.hadoop.internal.client;

import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.ringcache.hadoop.internal.common.BackgroundTasks;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Affinity;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Load;
import io.ringcache.hadoop.internal.protocol.Member;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.transport.SocketOwner;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;

/**
 * The ring that the configured servers belong to, if they do, and its members as servers. The ring
 * is learnt from the first that answers, and kept current in the background.
 */
final class Cluster {
  private static final long REFRESH_NS = SECONDS.toNanos(1);
  private static final int OTHERS_ASKED = 3;

  private final Settings settings;
  private final List<CacheServer> seeds;
  /** By id and address. Made on first use, since a JVM may never need most of them. */
  private final Map<String, CacheServer> servers = new ConcurrentHashMap<>();
  private final Map<String, Boolean> localHosts = new ConcurrentHashMap<>();
  private final Set<CacheServer> beingAsked = ConcurrentHashMap.newKeySet();
  private volatile Ring ring;
  /** Who is asked for the ring. */
  private volatile CacheServer source;
  /** When a server last gave a ring that is kept current. */
  private volatile long answeredAtNs = System.nanoTime();
  private long refreshedAtNs = System.nanoTime();

  Cluster(Settings settings, List<CacheServer> seeds) {
    this.settings = settings;
    this.seeds = seeds;
    source = seeds.get(0);
  }

  /** Null unless a server has said that it is in a cluster. */
  Ring ring() {
    return ring;
  }

  CacheServer source() {
    return source;
  }

  Collection<CacheServer> serversInUse() {
    return servers.values();
  }

  /** Asks the configured servers if the ring is not known yet. A lone one costs no round trip. */
  Ring discover() throws InterruptedIOException {
    for (CacheServer seed : ring == null ? seeds : Collections.<CacheServer>emptyList()) {
      if (learnFrom(seed)) {
        break;
      }
    }
    return ring;
  }

  /** Says whether the server is worth asking again. */
  boolean learnFrom(CacheServer server) throws InterruptedIOException {
    Ring known = ring;
    Ring received;
    try {
      received = server.ring(known);
    } catch (CacheException e) {
      Log.LOG.fine(() -> "No ring from the server: " + e.getMessage());
      return false;
    }
    // A server that started while ZooKeeper was away knows only itself.
    if (received != null && received.frozen && known != null && known.members.size() > 1) {
      return false;
    }
    source = server;
    if (received != known && (received != null || seeds.contains(server))) {
      adopt(received);
    }
    if (received != null && !received.frozen) {
      answeredAtNs = System.nanoTime();
    }
    return received == null || !received.frozen;
  }

  private synchronized void adopt(Ring received) {
    ring = received;
    Set<String> listed = received == null
        ? Collections.emptySet() : received.members.stream().map(Member::toString).collect(toSet());
    for (String name : servers.keySet()) {
      if (!listed.contains(name)) {
        servers.remove(name).retire();
      }
    }
  }

  /** Called in the background, every so often. */
  void refresh() {
    Ring known = ring;
    if (known == null || System.nanoTime() - refreshedAtNs < REFRESH_NS) {
      return;
    }
    refreshedAtNs = System.nanoTime();
    askInBackground(source);
    // Several, and none is waited for: with a rack lost, any of them may be silent too.
    if (refreshedAtNs - answeredAtNs > 2 * REFRESH_NS) {
      for (int other = 0; other < OTHERS_ASKED; other++) {
        askInBackground(anyServer(known));
      }
    }
  }

  private void askInBackground(CacheServer server) {
    BackgroundTasks.start(() -> {
      if (beingAsked.add(server)) {
        try {
          learnFrom(server);
        } catch (InterruptedIOException e) {
          Log.LOG.fine("Interrupted while asking for the ring");
        } finally {
          beingAsked.remove(server);
        }
      }
    });
  }

  /** Now and then a configured one, in case every member has moved. */
  private CacheServer anyServer(Ring known) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    List<Member> up = known.members.stream().filter(this::isUsable).collect(toList());
    return up.isEmpty() || random.nextInt(4) == 0
        ? seeds.get(random.nextInt(seeds.size())) : serverOf(up.get(random.nextInt(up.size())));
  }

  /** The members to ask for one stripe, best first. After the last of them comes the origin. */
  List<CacheServer> candidates(Ring by, String path, long offset) {
    long position = by.position(path, offset);
    List<CacheServer> near = new ArrayList<>();
    List<CacheServer> far = new ArrayList<>();
    if (settings.affinity == Affinity.LOCAL) {
      by.rank(position, 1, member -> isUsable(member) && isLocal(member))
          .forEach(member -> near.add(serverOf(member)));
    }
    for (Member member : by.rank(position, by.replicas, this::isUsable)) {
      CacheServer server = serverOf(member);
      if (!near.contains(server)) {
        (settings.affinity == Affinity.SOFT && isLocal(member) ? near : far).add(server);
      }
    }
    spreadIfHot(near.isEmpty() ? far : near, position);
    near.addAll(far);
    return near;
  }

  private static void spreadIfHot(List<CacheServer> replicas, long position) {
    Load first = replicas.size() < 2 ? null : replicas.get(0).load();
    if (first != null && first.hot.contains(position)) {
      // A replica that is not in use yet is taken to be as busy as the first.
      long[] loads = replicas.stream().map(CacheServer::load)
          .mapToLong(load -> (load == null ? first : load).bytesPerSecond).toArray();
      Collections.swap(replicas, 0, Load.spread(loads, ThreadLocalRandom.current().nextDouble()));
    }
  }

  private boolean isUsable(Member member) {
    CacheServer server = servers.get(member.toString());
    return member.up && (server == null || server.isHealthy());
  }

  private CacheServer serverOf(Member member) {
    return servers.computeIfAbsent(member.toString(),
        name -> new CacheServer(member.endpoint, member.id, settings));
  }

  private boolean isLocal(Member member) {
    return localHosts.computeIfAbsent(member.host(), host -> {
      try {
        return SocketOwner.isOnThisHost(InetAddress.getByName(host));
      } catch (IOException e) {
        return false;
      }
    });
  }
}
