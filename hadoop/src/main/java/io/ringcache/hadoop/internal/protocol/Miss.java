package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ringcache.hadoop.internal.common.Cause;

/** Bytes of a file that were read around the cache, and why. */
public final class Miss {
  public final Target target;
  public final Cause cause;
  public final long bytes;

  public Miss(Target target, Cause cause, long bytes) {
    this.target = target;
    this.cause = cause;
    this.bytes = bytes;
  }

  public Miss plus(Miss more) {
    return new Miss(target, cause, bytes + more.bytes);
  }

  public int wireBytes() {
    return 20 + (target.user + target.uri() + cause.label()).getBytes(UTF_8).length;
  }
}
