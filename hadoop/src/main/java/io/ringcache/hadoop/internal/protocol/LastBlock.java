package io.ringcache.hadoop.internal.protocol;

import java.util.Objects;

/** With the length, this changes whenever the content of an HDFS file does. */
public final class LastBlock {
  public static final LastBlock OF_EMPTY_FILE = new LastBlock("", 0, 0);

  public final String pool;
  private final long id;
  private final long generationStamp;

  public LastBlock(String pool, long id, long generationStamp) {
    this.pool = pool;
    this.id = id;
    this.generationStamp = generationStamp;
  }

  @Override
  public boolean equals(Object other) {
    if (!(other instanceof LastBlock)) {
      return false;
    }
    LastBlock that = (LastBlock) other;
    return pool.equals(that.pool) && id == that.id && generationStamp == that.generationStamp;
  }

  @Override
  public int hashCode() {
    return Objects.hash(pool, id, generationStamp);
  }

  @Override
  public String toString() {
    return pool + ":blk_" + id + "_" + generationStamp;
  }
}
