import java.io.File;
import java.net.URI;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * The Java reader of readers.py. It does what checked-load does, and also prints whether a read
 * went to HDFS. Its arguments are the servers, the directory, HDFS's URI, and the milliseconds
 * between reads.
 */
final class CheckedLoad {
  private static final int MAX_READ_BYTES = 128 << 10;
  private static final int READS_PER_OPEN = 20;

  private CheckedLoad() {
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("fs.hdfs.impl", "io.ringcache.hadoop.CachingFileSystem");
    conf.set("fs.ringcache.servers", args[0]);
    File[] copies = new File(args[1]).listFiles();
    FileSystem fs = FileSystem.get(URI.create(args[2]), conf);
    for (Random random = new Random();;) {
      File copy = copies[random.nextInt(copies.length)];
      byte[] content = Files.readAllBytes(copy.toPath());
      long began = System.nanoTime();
      try (FSDataInputStream in = fs.open(new Path("/data/" + copy.getName()))) {
        for (int left = READS_PER_OPEN; left > 0; left--) {
          byte[] read = new byte[random.nextInt(1, MAX_READ_BYTES)];
          int offset = random.nextInt(content.length - read.length);
          in.readFully(offset, read);
          if (!Arrays.equals(read, Arrays.copyOfRange(content, offset, offset + read.length))) {
            throw new IllegalStateException("wrong bytes in " + copy.getName());
          }
          Long fallbacks = in.getIOStatistics() == null
              ? null : in.getIOStatistics().counters().get("ringcache_fallbacks");
          System.out.println(read.length + " " + (System.nanoTime() - began) / 1_000_000
              + (fallbacks == null || fallbacks > 0 ? " hdfs" : ""));
          Thread.sleep(Long.parseLong(args[3]));
          began = System.nanoTime();
        }
      }
    }
  }
}
