package io.ringcache.hadoop;

/** A node of a cluster, as the ring lists it. */
final class Member {
  final String id;
  /** {@code HOST:PORT}. */
  final String address;
  final Endpoint endpoint;
  /** Its weight; 0 if it holds no stripes. */
  final long capacityBytes;
  final boolean up;
  private final String name;

  /** Throws an IllegalArgumentException for an unusable address. */
  Member(String id, String address, long capacityBytes, boolean up) {
    this.id = id;
    this.address = address;
    this.endpoint = Endpoint.parse(address);
    this.capacityBytes = capacityBytes;
    this.up = up;
    this.name = id + " at " + address;
  }

  String host() {
    return address.substring(0, Math.max(address.lastIndexOf(':'), 0));
  }

  @Override
  public String toString() {
    return name;
  }
}
