package io.ringcache.hadoop.internal.client;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.protocol.Prefixes;
import io.ringcache.hadoop.internal.protocol.Target;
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

  private final Map<String, Entry> entries = new ConcurrentHashMap<>();

  /** Asks the server. */
  interface Fetcher {
    Prefixes fetch(String fileSystem, long knownTag) throws CacheException, InterruptedIOException;
  }

  private static final class Entry {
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
    Entry entry = entries.get(target.origin);
    if (entry == null) {
      return false;
    }
    entry.used = true;
    Prefixes prefixes = entry.current();
    return prefixes != null && prefixes.denies(target.path);
  }

  /** Waits for the rules if need be. Null if they cannot be had. */
  Prefixes get(Target target, Fetcher server) {
    Entry entry = entries.computeIfAbsent(target.origin, origin -> new Entry());
    entry.used = true;
    synchronized (entry) {
      if (entry.current() == null && System.nanoTime() - entry.dueAtNs >= 0) {
        refresh(server, target.origin, entry);
      }
    }
    return entry.current();
  }

  boolean wantsBypassed(Target target) {
    Entry entry = entries.get(target.origin);
    Prefixes prefixes = entry == null ? null : entry.current();
    return entry != null && (prefixes == null || prefixes.wantsBypassed);
  }

  void refresh(Fetcher server) {
    entries.forEach((fileSystem, entry) -> {
      if (entry.used && System.nanoTime() - entry.dueAtNs >= 0) {
        refresh(server, fileSystem, entry);
      }
    });
  }

  private static void refresh(Fetcher server, String fileSystem, Entry entry) {
    Prefixes known = entry.prefixes;
    try {
      Prefixes fresh = server.fetch(fileSystem, known == null ? 0 : known.tag);
      entry.prefixes = known != null && known.tag == fresh.tag ? known : fresh;
      long keepNs = MILLISECONDS.toNanos(Math.max(fresh.keepMs, MIN_KEEP_MS));
      // Clients that started together must not keep asking together.
      entry.dueAtNs = System.nanoTime() + ThreadLocalRandom.current().nextLong(keepNs / 2, keepNs);
      entry.expiresAtNs = System.nanoTime() + 2 * keepNs;
      entry.used = false;
    } catch (CacheException | InterruptedIOException e) {
      entry.dueAtNs = System.nanoTime() + RETRY_NS;
      Log.LOG.fine(() -> "No rules from the server: " + e.getMessage());
    }
  }
}
