package io.ringcache.hadoop.internal.protocol;

/** A server's handle on one version of a file, and how to recognise that version in HDFS. */
public final class Opened {
  public final long handle;
  public final byte[] version;
  public final long length;
  /** Null unless the server's origin is HDFS. */
  public final LastBlock lastBlock;
  /** The NameNode's LocatedBlocksProto, which few streams need. Empty from an older server. */
  public final byte[] locatedBlocks;

  public Opened(
      long handle, byte[] version, long length, LastBlock lastBlock, byte[] locatedBlocks) {
    this.handle = handle;
    this.version = version;
    this.length = length;
    this.lastBlock = lastBlock;
    this.locatedBlocks = locatedBlocks;
  }
}
