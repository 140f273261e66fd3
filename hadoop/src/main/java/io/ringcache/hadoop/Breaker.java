package io.ringcache.hadoop;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.function.LongSupplier;

/**
 * Keeps opens away from a server that is failing. Only a background probe closes it again, so no
 * query pays for finding out whether the server is back.
 */
final class Breaker {
  static final int STRIKES = 3;

  private static final long MIN_PAUSE_NS = SECONDS.toNanos(1);
  private static final long MAX_PAUSE_NS = SECONDS.toNanos(60);

  private final LongSupplier clockNs;
  /** Why it is open, or null while it is closed. */
  private volatile String trouble;
  /** Failures since a read last succeeded. */
  private volatile int strikes;
  private long nextPauseNs;
  private long probeAtNs;

  Breaker(LongSupplier clockNs) {
    this.clockNs = clockNs;
  }

  String trouble() {
    return trouble;
  }

  void readSucceeded() {
    if (strikes != 0) {
      strikes = 0;
    }
  }

  /** Counts a failure, and says whether it opened the breaker. A grave one always does. */
  synchronized boolean failed(String why, boolean grave) {
    if (trouble != null) {
      return false;
    }
    if (strikes == 0) {
      nextPauseNs = MIN_PAUSE_NS;
    }
    strikes++;
    if (!grave && strikes < STRIKES) {
      return false;
    }
    trouble = why;
    probeAtNs = clockNs.getAsLong() + nextPauseNs;
    // A server that passes the probe and then fails every read is left alone ever longer.
    nextPauseNs = Math.min(2 * nextPauseNs, MAX_PAUSE_NS);
    return true;
  }

  synchronized boolean isProbeDue() {
    return trouble != null && clockNs.getAsLong() - probeAtNs >= 0;
  }

  synchronized void probeFailed() {
    probeAtNs = clockNs.getAsLong() + MIN_PAUSE_NS;
  }

  synchronized void probeSucceeded() {
    trouble = null;
  }
}
