package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.protocol.Miss;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What was read around the cache, kept until a server has been told. */
final class UnreportedMisses {
  /** Past this, the files of a folder are counted under one of their names. */
  static final int MAX_FILES = 4096;
  /** Past this, further folders are left out. */
  static final int MAX_ENTRIES = 2 * MAX_FILES;
  /** A server takes a request of this size however busy it is. */
  private static final int BATCH_BYTES = (8 << 10) - Integer.BYTES;

  private final Map<List<Object>, Miss> entries = new LinkedHashMap<>();

  synchronized void add(Miss miss) {
    String uri = miss.target.uri();
    List<Object> key = Arrays.asList(miss.target.user, miss.cause, uri);
    if (entries.size() >= MAX_FILES && !entries.containsKey(key)) {
      key.set(2, uri.substring(0, uri.lastIndexOf('/') + 1));
    }
    if (entries.size() < MAX_ENTRIES || entries.containsKey(key)) {
      entries.merge(key, miss, Miss::plus);
    }
  }

  synchronized int size() {
    return entries.size();
  }

  /** Removes the oldest, as many as fit in a request. */
  synchronized List<Miss> takeBatch() {
    List<Miss> batch = new ArrayList<>();
    int bytes = 0;
    for (Iterator<Miss> oldest = entries.values().iterator(); oldest.hasNext();) {
      Miss miss = oldest.next();
      bytes += miss.wireBytes();
      if (bytes > BATCH_BYTES && !batch.isEmpty()) {
        break;
      }
      batch.add(miss);
      oldest.remove();
    }
    return batch;
  }
}
