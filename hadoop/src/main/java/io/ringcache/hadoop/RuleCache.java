package io.ringcache.hadoop;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.io.InterruptedIOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;

/**
 * One server's rules, by file system. They are fetched when the server first rejects a file, since
 * each rejection costs the NameNode two calls, and refreshed in the background while in use.
 */
final class RuleCache {
  private static final long RETRY_NS = SECONDS.toNanos(10);
  private static final long MIN_KEEP_MS = 1000;

  private final Map<String, Copy> copies = new ConcurrentHashMap<>();

  /** Asks the server. */
  interface Fetcher {
    Prefixes fetch(String fileSystem, long knownTag) throws CacheException, InterruptedIOException;
  }

  private static final class Copy {
    private volatile Prefixes prefixes;
    private volatile boolean used = true;
    private volatile long dueAtNs = System.nanoTime();
    private volatile long expiresAtNs = System.nanoTime();

    /** Null if there is none that is recent enough to act on. */
    Prefixes current() {
      return System.nanoTime() - expiresAtNs < 0 ? prefixes : null;
    }
  }

  boolean denies(Target target) {
    Copy copy = copies.get(target.origin);
    if (copy == null) {
      return false;
    }
    copy.used = true;
    Prefixes prefixes = copy.current();
    return prefixes != null && prefixes.denies(target.path);
  }

  /** Waits for the rules if need be. Null if they cannot be had. */
  Prefixes get(Target target, Fetcher server) {
    Copy copy = copies.computeIfAbsent(target.origin, origin -> new Copy());
    copy.used = true;
    synchronized (copy) {
      if (copy.current() == null && System.nanoTime() - copy.dueAtNs >= 0) {
        refresh(server, target.origin, copy);
      }
    }
    return copy.current();
  }

  boolean wantsBypassed(Target target) {
    Copy copy = copies.get(target.origin);
    Prefixes prefixes = copy == null ? null : copy.current();
    return copy != null && (prefixes == null || prefixes.wantsBypassed);
  }

  void refresh(Fetcher server) {
    copies.forEach((fileSystem, copy) -> {
      if (copy.used && System.nanoTime() - copy.dueAtNs >= 0) {
        refresh(server, fileSystem, copy);
      }
    });
  }

  private static void refresh(Fetcher server, String fileSystem, Copy copy) {
    Prefixes known = copy.prefixes;
    try {
      Prefixes fresh = server.fetch(fileSystem, known == null ? 0 : known.tag);
      copy.prefixes = known != null && known.tag == fresh.tag ? known : fresh;
      long keepNs = MILLISECONDS.toNanos(Math.max(fresh.keepMs, MIN_KEEP_MS));
      // Clients that started together must not keep asking together.
      copy.dueAtNs = System.nanoTime() + ThreadLocalRandom.current().nextLong(keepNs / 2, keepNs);
      copy.expiresAtNs = System.nanoTime() + 2 * keepNs;
      copy.used = false;
    } catch (CacheException | InterruptedIOException e) {
      copy.dueAtNs = System.nanoTime() + RETRY_NS;
      Log.LOG.fine(() -> "No rules from the server: " + e.getMessage());
    }
  }
}
