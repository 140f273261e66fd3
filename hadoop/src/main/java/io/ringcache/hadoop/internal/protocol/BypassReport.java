package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

/** What one stream read from HDFS because the rules said so. */
public final class BypassReport {
  final byte[] user;
  final byte[] uri;
  final long fileLength;
  /** An offset and a length for each range. */
  final long[] ranges;

  public BypassReport(Target target, long fileLength, long[] ranges) {
    this.user = target.user.getBytes(UTF_8);
    this.uri = target.uri().getBytes(UTF_8);
    this.fileLength = fileLength;
    this.ranges = ranges;
  }

  public int wireBytes() {
    return 20 + user.length + uri.length + Long.BYTES * ranges.length;
  }
}
