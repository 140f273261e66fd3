package io.ringcache.hadoop.internal.client;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.function.LongSupplier;

/**
 * Keeps opens away from a server that is failing. Only a background probe closes it again, so no
 * query pays for finding out whether the server is back.
 */
final class CircuitBreaker {
  static final int FAILURE_THRESHOLD = 3;

  private static final long MIN_PAUSE_NS = SECONDS.toNanos(1);
  private static final long MAX_PAUSE_NS = SECONDS.toNanos(60);

  private final LongSupplier clockNs;
  /** Why it is open, or null while it is closed. */
  private volatile String openReason;
  /** Failures since a read last succeeded. */
  private volatile int failures;
  private long nextPauseNs;
  private long probeAtNs;

  CircuitBreaker(LongSupplier clockNs) {
    this.clockNs = clockNs;
  }

  String openReason() {
    return openReason;
  }

  void readSucceeded() {
    if (failures != 0) {
      failures = 0;
    }
  }

  /** Counts a failure, and says whether it opened the breaker. A fatal one always does. */
  synchronized boolean failed(String why, boolean isFatal) {
    if (openReason != null) {
      return false;
    }
    if (failures == 0) {
      nextPauseNs = MIN_PAUSE_NS;
    }
    failures++;
    if (!isFatal && failures < FAILURE_THRESHOLD) {
      return false;
    }
    openReason = why;
    probeAtNs = clockNs.getAsLong() + nextPauseNs;
    // A server that passes the probe and then fails every read is left alone ever longer.
    nextPauseNs = Math.min(2 * nextPauseNs, MAX_PAUSE_NS);
    return true;
  }

  synchronized boolean isProbeDue() {
    return openReason != null && clockNs.getAsLong() - probeAtNs >= 0;
  }

  synchronized void probeFailed() {
    probeAtNs = clockNs.getAsLong() + MIN_PAUSE_NS;
  }

  synchronized void probeSucceeded() {
    openReason = null;
  }
}
