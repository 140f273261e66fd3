package io.ringcache.hadoop;

/** The cache did not serve a request. Not an IOException, so it cannot escape to a query. */
final class CacheException extends Exception {
  private static final long serialVersionUID = 1;

  private final Cause reason;

  CacheException(Cause reason, String message) {
    // Bypassed opens are routine, so they should not pay for a stack trace.
    super(message, null, false, false);
    this.reason = reason;
  }

  Cause reason() {
    return reason;
  }
}
