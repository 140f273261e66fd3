package io.ringcache.hadoop.internal.hdfs;

import java.util.concurrent.atomic.AtomicLongArray;

/**
 * The paths that this JVM has changed, as a fixed-size set of hashes. It never forgets one, since
 * the jar cannot know how long a server trusts its metadata. A collision costs one NameNode call.
 */
public final class WrittenPaths {
  private static final int BITS = 1 << 20;

  private final AtomicLongArray words = new AtomicLongArray(BITS / Long.SIZE);

  void add(String path) {
    // A Path made from a URI keeps its last slash. The root is the empty prefix of every path.
    int bit = bitOf(path.substring(0, path.length() - (path.endsWith("/") ? 1 : 0)).hashCode());
    words.accumulateAndGet(bit / Long.SIZE, 1L << bit, (word, mask) -> word | mask);
  }

  /** Whether the path, or a directory above it, may have been added. */
  public boolean covers(String path) {
    // String.hashCode is specified, so one pass gives the hash of every prefix.
    int hash = 0;
    for (int index = 0; index < path.length(); index++) {
      char next = path.charAt(index);
      if (next == '/' && has(hash)) {
        return true;
      }
      hash = 31 * hash + next;
    }
    return has(hash);
  }

  private boolean has(int hash) {
    int bit = bitOf(hash);
    return (words.get(bit / Long.SIZE) & 1L << bit) != 0;
  }

  private static int bitOf(int hash) {
    return (hash ^ hash >>> 20) & BITS - 1;
  }
}
