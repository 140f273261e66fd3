package io.ringcache.hadoop;

/** A file, and the user who reads it. */
final class Target {
  final String user;
  /** Scheme and authority, as in {@code hdfs://lake}. */
  final String origin;
  /** Absolute and literal: never percent-encoded. */
  final String path;

  Target(String user, String origin, String path) {
    this.user = user;
    this.origin = origin;
    this.path = path;
  }

  String uri() {
    return origin + path;
  }
}
