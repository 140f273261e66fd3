package io.ringcache.hadoop.internal.protocol;

import java.util.Map;

/** A server's rules for one file system, as plain paths. */
public final class Prefixes {
  public final long tag;
  public final long keepMs;
  public final boolean wantsBypassed;
  /** Whether each prefix is allowed. */
  final Map<String, Boolean> allowed;

  Prefixes(long tag, long keepMs, boolean wantsBypassed, Map<String, Boolean> allowed) {
    this.tag = tag;
    this.keepMs = keepMs;
    this.wantsBypassed = wantsBypassed;
    this.allowed = allowed;
  }

  public boolean denies(String path) {
    return Boolean.FALSE.equals(verdict(path));
  }

  public boolean allows(String path) {
    return Boolean.TRUE.equals(verdict(path));
  }

  /** The longest prefix decides. A path under none is for the server to judge, and gives null. */
  private Boolean verdict(String path) {
    for (int end = path.length(); end >= 0; end = path.lastIndexOf('/', end - 1)) {
      Boolean verdict = allowed.get(path.substring(0, Math.max(end, 1)));
      if (verdict != null) {
        return verdict;
      }
    }
    return null;
  }
}
