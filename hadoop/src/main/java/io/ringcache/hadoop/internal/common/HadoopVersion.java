package io.ringcache.hadoop.internal.common;

import org.apache.hadoop.fs.FileSystem;

/** What this Hadoop has, judged by its classes, since engines give it versions of their own. */
public final class HadoopVersion {
  public static final boolean HAS_IO_STATISTICS = has("fs.statistics.IOStatisticsSource");
  public static final boolean HAS_READ_STATISTICS = has("hdfs.ReadStatistics");
  /** As HDFS has had them since 3.1. */
  public static final boolean HAS_PATH_HANDLES = has("hdfs.protocol.HdfsNamedFileStatus");
  public static final boolean HAS_ETAGS = has("fs.EtagSource");
  public static final boolean HAS_CALLER_CONTEXT = has("ipc.CallerContext");
  public static final boolean HAS_VIEWFS_OVERLOAD = has("fs.viewfs.ViewFileSystemOverloadScheme");
  public static final boolean HAS_PROTOBUF_BLOCK_TOKENS =
      has("hdfs.protocol.proto.HdfsProtos$BlockTokenSecretProto");

  private HadoopVersion() {
  }

  private static boolean has(String name) {
    try {
      Class.forName("org.apache.hadoop." + name, false, FileSystem.class.getClassLoader());
      return true;
    } catch (ClassNotFoundException e) {
      return false;
    }
  }
}
