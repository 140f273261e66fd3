package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.security.UserGroupInformation;

/** Run by {@link CheckIT} under other versions of Hadoop, so it uses only what 2.7 has. */
public final class PortableReader {
  private PortableReader() {
  }

  /** Arguments: the server, and a path to write and read back. */
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("fs.hdfs.impl", CachingFileSystem.class.getName());
    conf.set(Settings.SERVERS, args[0]);
    conf.set(Settings.TIMEOUT, "120s");
    // As in Presto. Hadoop 2.7's old reader cannot read into a ByteBuffer.
    conf.setBoolean("dfs.client.use.legacy.blockreader", true);
    byte[] content = new byte[3 << 20];
    new Random(7).nextBytes(content);
    Path path = new Path(args[1]);
    try (FileSystem first = FileSystem.newInstance(conf)) {
      UserGroupInformation.getCurrentUser().addToken(first.getDelegationToken("yarn"));
    }
    FileSystem fs = FileSystem.get(conf);
    // Engines look methods up by reflection, which loads every class in every signature.
    require(fs.getClass().getMethods().length > 0);
    try (FSDataOutputStream out = fs.create(path)) {
      out.write(content);
    }
    conf.set("fs.AbstractFileSystem.hdfs.impl", CachingHdfs.class.getName());
    try (FSDataInputStream in = FileContext.getFileContext(conf).open(path)) {
      readEveryWay(in, content);
      require(((CachedInputStream) in.getWrappedStream()).file.isServed());
    }
    try (HdfsDataInputStream in = (HdfsDataInputStream) fs.open(path)) {
      CachedFile file = ((CachedInputStream) in.getWrappedStream()).file;
      readEveryWay(in, content);
      require(file.counters.fallbackBytes.get() == 0);
      require(in.getVisibleLength() == content.length);
      require(in.getAllBlocks().get(0).getBlock().equals(in.getCurrentBlock()));
      // By reflection, since the return type differs.
      Method getStatistics = HdfsDataInputStream.class.getMethod("getReadStatistics");
      require(getStatistics.getReturnType().getMethod("getTotalBytesRead")
          .invoke(getStatistics.invoke(in)).equals(file.counters.bytesRead.get()));
      require(in.getClass().getMethods().length > 0);
      file.close();
      require(fs.rename(path, path.suffix(".moved")));
      readEveryWay(in, content);
      require(file.counters.fallbackBytes.get() > content.length);
    }
    try (FSDataOutputStream writing = fs.create(path)) {
      writing.write(content);
      writing.hflush();
      try (HdfsDataInputStream in = (HdfsDataInputStream) fs.open(path)) {
        require(Arrays.equals(content, in.readAllBytes()));
      }
    }
    System.out.println("cached, then from HDFS");
  }

  private static void readEveryWay(FSDataInputStream in, byte[] content) throws IOException {
    in.seek(0);
    require(Arrays.equals(content, in.readAllBytes()));
    byte[] footer = new byte[16 << 10];
    int start = content.length - footer.length;
    in.readFully(start, footer);
    require(ByteBuffer.wrap(footer).equals(ByteBuffer.wrap(content, start, footer.length)));
    in.unbuffer();
    in.seek(9);
    ByteBuffer direct = ByteBuffer.allocateDirect(100_000);
    require(in.read(direct) == 100_000);
    require(direct.flip().equals(ByteBuffer.wrap(content, 9, 100_000)));
  }

  private static void require(boolean condition) {
    if (!condition) {
      throw new AssertionError();
    }
  }
}
