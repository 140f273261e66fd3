package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.Cause;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLongArray;

/** Fallbacks by cause, and which of them no server has been told of yet. */
public final class FallbackCounts {
  private static final Cause[] CAUSES = Cause.values();

  private final AtomicLongArray total = new AtomicLongArray(CAUSES.length);
  private final AtomicLongArray reported = new AtomicLongArray(CAUSES.length);

  public void count(Cause cause) {
    total.incrementAndGet(cause.ordinal());
  }

  public long total(Cause cause) {
    return total.get(cause.ordinal());
  }

  Map<Cause, Long> unreported() {
    Map<Cause, Long> counts = new EnumMap<>(Cause.class);
    for (Cause cause : CAUSES) {
      long count = total(cause) - reported.get(cause.ordinal());
      if (count > 0) {
        counts.put(cause, count);
      }
    }
    return counts;
  }

  void markReported(Map<Cause, Long> counts) {
    counts.forEach((cause, count) -> reported.addAndGet(cause.ordinal(), count));
  }
}
