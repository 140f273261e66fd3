package io.ringcache.hadoop.internal.protocol;

import java.net.URI;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** What a server says about itself when a connection begins. */
public final class Welcome {
  public final long features;
  public final String nodeId;
  final String version;
  /** Each origin's URI, and the addresses behind it. Empty if the server does not say. */
  final Map<String, List<String>> origins;
  /** How long after a change the server may still answer an open as before it. */
  public final long maxStalenessMs;

  public Welcome(long features, String nodeId, String version, Map<String, List<String>> origins,
      long maxStalenessMs) {
    this.features = features;
    this.nodeId = nodeId;
    this.version = version;
    this.origins = origins;
    this.maxStalenessMs = maxStalenessMs;
  }

  /** The NameNodes that the server takes {@code fileSystem} to mean; empty if that is unknown. */
  public List<String> nameNodes(URI fileSystem) {
    String authority = fileSystem.getAuthority();
    for (Map.Entry<String, List<String>> origin : origins.entrySet()) {
      String[] parts = origin.getKey().split("/", 4);
      if (parts.length > 2 && "hdfs:".equals(parts[0])
          && (isSame(parts[2], authority)
              || origin.getValue().stream().anyMatch(address -> isSame(address, authority)))) {
        return origin.getValue();
      }
    }
    return Collections.emptyList();
  }

  private static boolean isSame(String address, String authority) {
    return address.equalsIgnoreCase(authority) || address.equalsIgnoreCase(authority + ":8020");
  }

  @Override
  public String toString() {
    return "node " + nodeId + ", version " + version;
  }
}
