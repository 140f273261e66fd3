package io.ringcache.hadoop.internal.common;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** One stream's statistics. */
public final class StreamCounters {
  /** In the order of the protocol's source numbers, which start at 1. */
  private static final String[] SOURCES = {"memory", "disk", "l2", "origin"};

  public final AtomicLong bytesRead = new AtomicLong();
  public final AtomicLong fallbackBytes = new AtomicLong();
  public final AtomicLong requests = new AtomicLong();
  public final AtomicLong reconnects = new AtomicLong();
  public final AtomicLong fallbacks = new AtomicLong();
  private final AtomicLong[] receivedBytes =
      {new AtomicLong(), new AtomicLong(), new AtomicLong(), new AtomicLong()};

  public void received(int source, int bytes) {
    // A newer server may have sources that this jar has no name for.
    if (source >= 1 && source <= SOURCES.length) {
      receivedBytes[source - 1].addAndGet(bytes);
    }
  }

  public Map<String, AtomicLong> byName() {
    Map<String, AtomicLong> named = new LinkedHashMap<>();
    named.put("stream_read_bytes", bytesRead);
    for (int source = 0; source < SOURCES.length; source++) {
      named.put("ringcache_" + SOURCES[source] + "_bytes", receivedBytes[source]);
    }
    named.put("ringcache_fallback_bytes", fallbackBytes);
    named.put("ringcache_requests", requests);
    named.put("ringcache_reconnects", reconnects);
    named.put("ringcache_fallbacks", fallbacks);
    return named;
  }
}
