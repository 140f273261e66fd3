package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.Miss;
import io.ringcache.hadoop.internal.protocol.Target;
import java.util.concurrent.atomic.AtomicLong;

/** One stream's bytes around the cache. They are passed on in lumps, since reads can be tiny. */
public final class MissCounter {
  private static final long LUMP_BYTES = 1 << 20;

  private final UnreportedMisses misses;
  private final Target target;
  private final Cause cause;
  private final AtomicLong pending = new AtomicLong();

  MissCounter(UnreportedMisses misses, Target target, Cause cause) {
    this.misses = misses;
    this.target = target;
    this.cause = cause;
  }

  public void add(long bytes) {
    if (pending.addAndGet(bytes) >= LUMP_BYTES) {
      flush();
    }
  }

  public void flush() {
    long bytes = pending.getAndSet(0);
    if (bytes > 0) {
      misses.add(new Miss(target, cause, bytes));
    }
  }
}
