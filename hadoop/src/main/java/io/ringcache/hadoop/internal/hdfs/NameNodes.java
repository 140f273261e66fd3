package io.ringcache.hadoop.internal.hdfs;

import static java.util.stream.Collectors.toList;

import java.net.InetSocketAddress;
import java.net.URI;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.net.NetUtils;

/** The NameNodes, or Routers, that a file system's own client calls. */
public final class NameNodes {
  private static final int DEFAULT_PORT = 8020;

  final URI fileSystem;
  /** Resolved once, as Hadoop's client does. */
  public final List<InetSocketAddress> addresses;
  private final String name;

  public NameNodes(URI fileSystem, Configuration conf) {
    this.fileSystem = fileSystem;
    String host = fileSystem.getHost();
    List<String> configured = new ArrayList<>();
    if (conf.get("dfs.client.failover.proxy.provider." + host) == null) {
      configured.add(fileSystem.getAuthority());
    } else {
      for (String id : conf.getTrimmedStrings("dfs.ha.namenodes." + host)) {
        configured.add(conf.getTrimmed("dfs.namenode.rpc-address." + host + "." + id, ""));
      }
    }
    addresses = resolve(configured);
    name = fileSystem + " at " + addresses;
  }

  boolean includeAnyOf(List<String> others) {
    return !Collections.disjoint(addresses, resolve(others));
  }

  private static List<InetSocketAddress> resolve(List<String> addresses) {
    return addresses.stream().map(NameNodes::resolve).filter(Objects::nonNull).collect(toList());
  }

  private static InetSocketAddress resolve(String address) {
    try {
      InetSocketAddress resolved = NetUtils.createSocketAddr(address, DEFAULT_PORT);
      return resolved.isUnresolved() ? null : resolved;
    } catch (IllegalArgumentException e) {
      return null;
    }
  }

  @Override
  public String toString() {
    return name;
  }
}
