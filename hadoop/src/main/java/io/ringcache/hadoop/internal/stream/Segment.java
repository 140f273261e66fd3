package io.ringcache.hadoop.internal.stream;

/** Some of a file's bytes, in memory. */
final class Segment {
  static final Segment NONE = new Segment(0, new byte[0], 0);

  final long start;
  final long end;
  final byte[] bytes;

  Segment(long start, byte[] bytes, int length) {
    this.start = start;
    this.end = start + length;
    this.bytes = bytes;
  }

  boolean holds(long offset, int length) {
    return offset >= start && offset <= end - length;
  }

  int indexOf(long offset) {
    return (int) (offset - start);
  }
}
