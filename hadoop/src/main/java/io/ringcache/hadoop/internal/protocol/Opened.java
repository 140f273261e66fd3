package io.ringcache.hadoop.internal.protocol;

/** A server's handle on one version of a file, and how to recognise it in its origin. */
public final class Opened {
  public final long handle;
  public final byte[] version;
  public final long length;
  /** Null unless the server's origin is HDFS. */
  public final LastBlock lastBlock;
  /** The NameNode's LocatedBlocksProto, which few streams need. Empty from an older server. */
  public final byte[] locatedBlocks;
  /** Without quotes. Empty unless the open was presigned. */
  public final String etag;

  public Opened(long handle, byte[] version, long length, LastBlock lastBlock,
      byte[] locatedBlocks, String etag) {
    this.etag = etag;
    this.handle = handle;
    this.version = version;
    this.length = length;
    this.lastBlock = lastBlock;
    this.locatedBlocks = locatedBlocks;
  }
}
