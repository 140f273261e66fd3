package io.ringcache.hadoop.internal.common;

import java.io.InterruptedIOException;

/** An interrupt ends a read, and is never a reason to try elsewhere. */
public final class Interrupts {
  private Interrupts() {
  }

  public static void check() throws InterruptedIOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException("Interrupted while reading through ringcache");
    }
  }
}
