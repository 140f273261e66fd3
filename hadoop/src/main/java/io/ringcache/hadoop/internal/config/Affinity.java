package io.ringcache.hadoop.internal.config;

/** How tasks and the cache nodes beside them are brought together. */
public enum Affinity {
  /** Report the ring's hosts to the scheduler, and prefer a replica on this host. */
  SOFT,
  /** Read through the node on this host: the scheduler keeps splits in place by itself. */
  LOCAL,
  /** The cache has hosts of its own. */
  NONE
}
