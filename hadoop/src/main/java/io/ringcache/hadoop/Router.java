package io.ringcache.hadoop;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.fs.FSDataInputStream;

/**
 * Chooses the server for a file. File systems with equal settings share one router, since engines
 * make a file system for each user and should not make a pool and a breaker for each.
 */
final class Router {
  private static final Map<String, Router> SHARED = new ConcurrentHashMap<>();

  final FallbackCounts fallbacks = new FallbackCounts();
  private final List<CacheServer> servers = new ArrayList<>();

  private Router(Settings settings) {
    for (Endpoint endpoint : settings.servers) {
      CacheServer server = new CacheServer(endpoint, settings);
      servers.add(server);
      Housekeeper.repeat(server::maintain);
    }
  }

  static Router of(Settings settings) {
    return SHARED.computeIfAbsent(settings.toString(), key -> {
      Router router = new Router(settings);
      Housekeeper.repeat(router::reportFallbacks);
      return router;
    });
  }

  /** The servers to ask about a file, best first. */
  private List<CacheServer> candidates(Target target) {
    return servers;
  }

  /** Opens the file on the first server that answers. {@code demanded} may be null. */
  RemoteFile open(Target target, int flags, byte[] demanded)
      throws CacheException, InterruptedIOException {
    CacheException first = null;
    for (CacheServer server : candidates(target)) {
      try {
        return new RemoteFile(server, target, server.open(target, flags, demanded, true));
      } catch (CacheException e) {
        if (e.reason().concernsFile()) {
          throw e;
        }
        first = first == null ? e : first;
      }
    }
    throw first;
  }

  /** Has the reads of a file that the rules turned away reported to the server that did so. */
  FSDataInputStream watch(FSDataInputStream hdfs, Target target) throws IOException {
    for (CacheServer server : candidates(target)) {
      if (server.wantsBypassed(target)) {
        return BypassStream.of(hdfs, target, server::noteBypassed);
      }
    }
    return hdfs;
  }

  /** Tells the first server that answers. Until one does, the counts wait. */
  synchronized void reportFallbacks() {
    servers.forEach(CacheServer::reportBypassed);
    Map<Cause, Long> counts = fallbacks.unreported();
    if (counts.isEmpty()) {
      return;
    }
    for (CacheServer server : servers) {
      try {
        server.report(counts);
        fallbacks.markReported(counts);
        return;
      } catch (CacheException | InterruptedIOException e) {
        Log.LOG.finest(() -> "Fallbacks not reported yet: " + e.getMessage());
      }
    }
  }
}
