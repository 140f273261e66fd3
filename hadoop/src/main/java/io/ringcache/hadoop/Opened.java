package io.ringcache.hadoop;

/** A server's handle on one version of a file, and how to recognise that version in HDFS. */
final class Opened {
  final long handle;
  final byte[] version;
  final long length;
  /** Null unless the server's origin is HDFS. */
  final LastBlock lastBlock;
  /** The NameNode's LocatedBlocksProto, which few streams need. Empty from an older server. */
  final byte[] locatedBlocks;

  Opened(long handle, byte[] version, long length, LastBlock lastBlock, byte[] locatedBlocks) {
    this.handle = handle;
    this.version = version;
    this.length = length;
    this.lastBlock = lastBlock;
    this.locatedBlocks = locatedBlocks;
  }
}
