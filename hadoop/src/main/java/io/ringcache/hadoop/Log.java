package io.ringcache.hadoop;

import java.util.logging.Logger;

/** The JDK's logger is the only one that no engine relocates or leaves out. */
final class Log {
  static final Logger LOG = Logger.getLogger("io.ringcache.hadoop");

  private Log() {
  }
}
