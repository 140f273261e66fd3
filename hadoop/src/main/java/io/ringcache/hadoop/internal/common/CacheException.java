package io.ringcache.hadoop.internal.common;

/** The cache did not serve a request. Not an IOException, so it cannot escape to a query. */
public final class CacheException extends Exception {
  private static final long serialVersionUID = 1;

  private final Cause reason;

  public CacheException(Cause reason, String message) {
    // Bypassed opens are routine, so they should not pay for a stack trace.
    super(message, null, false, false);
    this.reason = reason;
  }

  public Cause reason() {
    return reason;
  }
}
