package io.ringcache.hadoop.internal.protocol;

import io.ringcache.hadoop.internal.config.Endpoint;

/** A node of a cluster, as the ring lists it. */
public final class Member {
  public final String id;
  /** {@code HOST:PORT}. */
  public final String address;
  public final Endpoint endpoint;
  /** Its weight; 0 if it holds no stripes. */
  final long capacityBytes;
  public final boolean up;
  private final String name;

  /** Throws an IllegalArgumentException for an unusable address. */
  public Member(String id, String address, long capacityBytes, boolean up) {
    this.id = id;
    this.address = address;
    this.endpoint = Endpoint.parse(address);
    this.capacityBytes = capacityBytes;
    this.up = up;
    this.name = id + " at " + address;
  }

  public String host() {
    return address.substring(0, Math.max(address.lastIndexOf(':'), 0));
  }

  @Override
  public String toString() {
    return name;
  }
}
