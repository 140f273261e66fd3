package io.ringcache.hadoop.internal.hdfs;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.protocol.LastBlock;
import io.ringcache.hadoop.internal.protocol.Opened;
import java.lang.reflect.Method;
import java.util.HashSet;
import java.util.Set;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;

/** Reads a NameNode's located blocks with Hadoop's own decoder. */
public final class LocatedBlocksCodec {
  private static final String HDFS = "org.apache.hadoop.hdfs.";
  /** Length 0, not under construction, last block complete. */
  private static final byte[] EMPTY_FILE = {8, 0, 24, 0, 40, 1};

  private LocatedBlocksCodec() {
  }

  /** Null if the server sent none, or none that fit the file. */
  public static LocatedBlocks decode(Opened opened) {
    if (opened.locatedBlocks.length == 0) {
      return null;
    }
    try {
      LocatedBlocks blocks = decode(opened.locatedBlocks);
      return length(blocks) == opened.length ? blocks : null;
    } catch (ReflectiveOperationException | LinkageError e) {
      Log.warnOnce("blocks", "Cannot decode the server's located blocks: " + e);
      return null;
    }
  }

  /** Those of an empty file. The constructors differ between Hadoop's versions. */
  public static LocatedBlocks none() throws ReflectiveOperationException {
    return decode(EMPTY_FILE);
  }

  /** By reflection, since engines relocate protobuf and Hadoop 2.8 moved the converter. */
  private static LocatedBlocks decode(byte[] encoded) throws ReflectiveOperationException {
    Class<?> message = load("protocol.proto.HdfsProtos$LocatedBlocksProto");
    Object parsed = message.getMethod("parseFrom", byte[].class).invoke(null, (Object) encoded);
    return (LocatedBlocks) converter().getMethod("convert", message).invoke(null, parsed);
  }

  /** Of a closed file. The NameNode's own figure leaves out a last block that is only committed. */
  static long length(LocatedBlocks blocks) {
    LocatedBlock last = blocks.getLastLocatedBlock();
    return blocks.isLastBlockComplete() || last == null ? blocks.getFileLength() : end(last);
  }

  /** Whether these are the blocks of the version that the server has opened. */
  public static boolean describe(LocatedBlocks blocks, Opened opened) {
    return !blocks.isUnderConstruction() && length(blocks) == opened.length
        && (opened.length == 0 || lastBlock(blocks.getLastLocatedBlock()).equals(opened.lastBlock));
  }

  public static long end(LocatedBlock block) {
    return block.getStartOffset() + block.getBlockSize();
  }

  public static LastBlock lastBlock(LocatedBlock located) {
    if (located == null) {
      return LastBlock.OF_EMPTY_FILE;
    }
    ExtendedBlock block = located.getBlock();
    return new LastBlock(block.getBlockPoolId(), block.getBlockId(), block.getGenerationStamp());
  }

  /** The id and address of each DataNode that has one of the blocks. */
  static Set<String> dataNodes(LocatedBlocks blocks) throws CacheException {
    Set<String> nodes = new HashSet<>();
    try {
      // Its return type differs between Hadoop's versions.
      Method locations = LocatedBlock.class.getMethod("getLocations");
      for (LocatedBlock block : blocks.getLocatedBlocks()) {
        for (DatanodeID node : (DatanodeID[]) locations.invoke(block)) {
          nodes.add(node.getDatanodeUuid() + " " + node.getXferAddr());
        }
      }
      return nodes;
    } catch (ReflectiveOperationException e) {
      throw new CacheException(Cause.UNVERIFIED, "cannot list a block's DataNodes: " + e);
    }
  }

  private static Class<?> converter() throws ClassNotFoundException {
    try {
      return load("protocolPB.PBHelperClient");
    } catch (ClassNotFoundException e) {
      return load("protocolPB.PBHelper");
    }
  }

  private static Class<?> load(String name) throws ClassNotFoundException {
    return Class.forName(HDFS + name, true, LocatedBlocks.class.getClassLoader());
  }
}
