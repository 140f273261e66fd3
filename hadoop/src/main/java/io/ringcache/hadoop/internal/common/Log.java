package io.ringcache.hadoop.internal.common;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.logging.Logger;

/** The JDK's logger is the only one that no engine relocates or leaves out. */
public final class Log {
  public static final Logger LOG = Logger.getLogger("io.ringcache.hadoop");

  private static final Set<String> WARNED = ConcurrentHashMap.newKeySet();

  private Log() {
  }

  /** For what every open would repeat. Topics must be few. */
  public static void warnOnce(String topic, String message) {
    if (WARNED.add(topic)) {
      LOG.warning(message);
    }
  }
}
