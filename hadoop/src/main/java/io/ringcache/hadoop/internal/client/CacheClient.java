package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.BackgroundTasks;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.BypassReport;
import io.ringcache.hadoop.internal.protocol.Miss;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.protocol.Target;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * Chooses the server for a file. File systems with equal settings share one client, since engines
 * make a file system for each user and should not make a pool and a breaker for each.
 */
public final class CacheClient {
  private static final Map<String, CacheClient> SHARED = new ConcurrentHashMap<>();

  public final FallbackCounts fallbacks = new FallbackCounts();
  public final Cluster cluster;
  public final Settings settings;
  private final List<CacheServer> servers = new ArrayList<>();
  private final UnreportedMisses misses = new UnreportedMisses();

  private CacheClient(Settings settings) {
    for (Endpoint endpoint : settings.servers) {
      servers.add(new CacheServer(endpoint, null, settings));
    }
    cluster = new Cluster(settings, servers);
    this.settings = settings;
  }

  public static CacheClient of(Settings settings) {
    return SHARED.computeIfAbsent(settings.toString(), key -> {
      CacheClient client = new CacheClient(settings);
      BackgroundTasks.repeat(client::reportFallbacks);
      BackgroundTasks.repeat(client.cluster::refresh);
      return client;
    });
  }

  /** Null unless reads are spread over a cluster. */
  Ring ring() {
    return settings.followsRing ? cluster.ring() : null;
  }

  /** The servers to ask about one byte of a file, best first. */
  List<CacheServer> candidates(Target target, long offset) {
    Ring ring = ring();
    return ring == null ? servers : cluster.candidates(ring, target.path, offset);
  }

  /** Opens the file on the first server that answers. {@code requiredVersion} may be null. */
  RemoteFile open(List<CacheServer> candidates, Target target, OpenChecks checks,
      byte[] requiredVersion) throws CacheException, InterruptedIOException {
    CacheException first = null;
    for (CacheServer server : candidates) {
      try {
        RemoteFile file = new RemoteFile(
            server, target, checks, server.open(target, checks, requiredVersion, true));
        if (settings.followsRing && cluster.ring() == null && file.isInCluster()) {
          learnRing(file);
        }
        return file;
      } catch (CacheException e) {
        if (e.reason().isAboutFile()) {
          throw e;
        }
        first = first == null ? e : first;
      }
    }
    throw first == null ? new CacheException(Cause.BREAKER_OPEN, "no node is up") : first;
  }

  private void learnRing(RemoteFile file) throws InterruptedIOException {
    try {
      cluster.learnFrom(file.server);
    } catch (InterruptedIOException e) {
      file.close();
      throw e;
    }
  }

  /** Takes reports on a file that the rules left out. Null if no server wants them. */
  public Consumer<BypassReport> bypassReporter(Target target) {
    for (CacheServer server : candidates(target, 0)) {
      if (server.wantsBypassed(target)) {
        return server::noteBypassed;
      }
    }
    return null;
  }

  /** Counts the bytes that one stream reads around the cache. */
  public MissCounter missCounter(Target target, Cause cause) {
    return new MissCounter(misses, target, cause);
  }

  public static void reportAllFallbacks() {
    SHARED.values().forEach(CacheClient::reportFallbacks);
  }

  /** Tells the first server that answers. Until one does, the counts wait. */
  public synchronized void reportFallbacks() {
    List<CacheServer> known = new ArrayList<>(servers);
    known.addAll(cluster.serversInUse());
    known.forEach(CacheServer::reportBypassed);
    for (CacheServer server : known) {
      try {
        reportTo(server);
        return;
      } catch (CacheException | InterruptedIOException e) {
        Log.LOG.finest(() -> "Fallbacks not reported yet: " + e.getMessage());
      }
    }
  }

  private void reportTo(CacheServer server) throws CacheException, InterruptedIOException {
    Map<Cause, Long> counts = fallbacks.unreported();
    if (!counts.isEmpty()) {
      server.report(counts);
      fallbacks.markReported(counts);
    }
    for (int left = misses.size(); left > 0;) {
      List<Miss> batch = misses.takeBatch();
      try {
        server.report(batch);
      } catch (CacheException | InterruptedIOException e) {
        batch.forEach(misses::add);
        throw e;
      }
      left -= batch.size();
    }
  }
}
