package io.ringcache.hadoop.internal.protocol;

/** A file, and the user who reads it. */
public final class Target {
  public final String user;
  /** Scheme and authority, as in {@code hdfs://lake}. */
  public final String origin;
  /** Absolute and literal: never percent-encoded. */
  public final String path;
  /** What the NameNode's audit log is to say of the read. Empty for nothing. */
  public final String callerContext;

  public Target(String user, String origin, String path) {
    this(user, origin, path, "");
  }

  public Target(String user, String origin, String path, String callerContext) {
    this.callerContext = callerContext;
    this.user = user;
    this.origin = origin;
    this.path = path;
  }

  public String uri() {
    return origin + path;
  }
}
