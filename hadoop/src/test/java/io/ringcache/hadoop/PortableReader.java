package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;

/** Run by {@link CheckIT} under other versions of Hadoop, so it uses only what 2.7 has. */
public final class PortableReader {
  private PortableReader() {
  }

  /** Arguments: the server, and a path to write and read back. */
  public static void main(String[] args) throws IOException {
    Configuration conf = new Configuration();
    conf.set("fs.hdfs.impl", CachingFileSystem.class.getName());
    conf.set(Settings.SERVERS, args[0]);
    conf.set(Settings.TIMEOUT, "120s");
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
    try (FSDataInputStream in = fs.open(path)) {
      CachedFile file = ((CachedInputStream) in.getWrappedStream()).file;
      readEveryWay(in, content);
      require(file.counters.hdfsBytes.get() == 0);
      file.close();
      require(fs.rename(path, path.suffix(".moved")));
      readEveryWay(in, content);
      require(file.counters.hdfsBytes.get() > content.length);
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
