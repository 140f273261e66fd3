package io.ringcache.hadoop;

import java.io.InterruptedIOException;

/** An interrupt ends a read, and is never a reason to try elsewhere. */
final class Interrupts {
  private Interrupts() {
  }

  static void check() throws InterruptedIOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException("Interrupted while reading through ringcache");
    }
  }
}
