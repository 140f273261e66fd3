package io.ringcache.hadoop;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.logging.Logger;

/** The JDK's logger is the only one that no engine relocates or leaves out. */
final class Log {
  static final Logger LOG = Logger.getLogger("io.ringcache.hadoop");

  private static final Set<String> WARNED = ConcurrentHashMap.newKeySet();

  private Log() {
  }

  /** For what every open would repeat. Topics must be few. */
  static void warnOnce(String topic, String message) {
    if (WARNED.add(topic)) {
      LOG.warning(message);
    }
  }
}
