package io.ringcache.hadoop.internal.protocol;

/** A file, and the user who reads it. */
public final class Target {
  public final String user;
  /** Scheme and authority, as in {@code hdfs://lake}. */
  public final String origin;
  /** Absolute and literal: never percent-encoded. */
  public final String path;

  public Target(String user, String origin, String path) {
    this.user = user;
    this.origin = origin;
    this.path = path;
  }

  public String uri() {
    return origin + path;
  }
}
