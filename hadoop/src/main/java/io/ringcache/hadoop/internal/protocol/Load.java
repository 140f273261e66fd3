package io.ringcache.hadoop.internal.protocol;

import java.util.Set;

/** How busy a node says it is, and which of its stripes are worth spreading. */
public final class Load {
  public final long bytesPerSecond;
  /** Positions on the ring. */
  public final Set<Long> hot;

  Load(long bytesPerSecond, Set<Long> hot) {
    this.bytesPerSecond = bytesPerSecond;
    this.hot = hot;
  }

  /**
   * Picks a replica for one read of a hot stripe, given a random number below 1. The odds go by
   * 1/load². Always taking the idlest would stampede it, as loads are a second old.
   */
  public static int spread(long[] loads, double random) {
    double[] oddsSoFar = new double[loads.length];
    double total = 0;
    for (int replica = 0; replica < loads.length; replica++) {
      total += Math.pow(loads[replica] + 1.0, -2);
      oddsSoFar[replica] = total;
    }
    int pick = 0;
    while (pick < loads.length - 1 && oddsSoFar[pick] <= random * total) {
      pick++;
    }
    return pick;
  }
}
