package io.ringcache.hadoop.internal.fs;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.Warnings;
import java.io.IOException;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.ClassRule;
import org.junit.Test;

/** {@code ringcache why} hears of every byte that the jar reads around the cache. */
public class WhyIT {
  @ClassRule
  public static final Server SERVER = new Server("{\"deny\": [\"/why/denied\"]}")
      .inFrontOf(Hdfs.URI_OF_ROOT + "/why", Hdfs.CONF_DIR);

  private static final byte[] CONTENT = randomBytes((2 << 20) + 9, 14);

  private static long missed(Path path, String cause) throws IOException {
    return SERVER.missed(Hdfs.URI_OF_ROOT + path.toString(), cause);
  }

  @Test
  public void refusedFilesAreNamedWithTheirBytes() throws Exception {
    Path denied = Hdfs.write(Hdfs.direct(), "/why/denied/f", CONTENT);
    Path growing = new Path("/why/growing/f");
    try (FileSystem fs = SERVER.newFileSystem();
        FSDataOutputStream out = Hdfs.direct().create(growing)) {
      // The second open is refused by the jar's own copy of the rules.
      readAll(fs, denied, false);
      readAll(fs, denied, false);
      out.write(CONTENT);
      out.hflush();
      try (FSDataInputStream in = fs.open(growing)) {
        in.readFully(5, new byte[1000]);
        in.readFully(new byte[24]);
      }
    }
    assertThat(missed(denied.getParent(), "rule")).isEqualTo(2L * CONTENT.length);
    assertThat(missed(growing.getParent(), "being_written")).isEqualTo(1024);
  }

  @Test
  public void aPathOutsideEveryOriginIsWarnedOfOnce() throws Exception {
    try (Warnings warnings = new Warnings(); FileSystem fs = SERVER.newFileSystem()) {
      readAll(fs, Hdfs.write(Hdfs.direct(), "/why/denied/first", new byte[0]), false);
      for (String name : new String[] {"a/f", "a/g", "b/f"}) {
        readAll(fs, Hdfs.write(Hdfs.direct(), "/elsewhere/" + name, CONTENT), false);
      }
      assertThat(warnings.messages).hasSize(1);
      assertThat(warnings.messages.get(0)).contains("/elsewhere/a/f", "outside every --origin");
    }
    assertThat(missed(new Path("/elsewhere"), "outside_origins")).isEqualTo(3L * CONTENT.length);
  }

  @Test
  public void whatWasReadWhileTheNodeWasDownIsToldWhenItIsBack() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/why/down/f", CONTENT);
    try (FileSystem fs = SERVER.newFileSystem()) {
      try (FSDataInputStream in = fs.open(path)) {
        in.readFully(0, new byte[5000]);
        SERVER.kill();
        in.readFully(1 << 20, new byte[70_000]);
        readAll(fs, path, false);
      } finally {
        SERVER.start();
      }
      eventually("both streams' bytes are told",
          () -> missed(path.getParent(), "fallback") == 70_000 + CONTENT.length);
    }
  }
}
