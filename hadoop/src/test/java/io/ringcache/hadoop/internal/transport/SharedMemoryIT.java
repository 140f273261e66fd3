package io.ringcache.hadoop.internal.transport;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.Rule;
import org.junit.Test;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;

/** Each way for bytes to come from a real server on this host. */
@RunWith(Parameterized.class)
public class SharedMemoryIT {
  private static final byte[] CONTENT = randomBytes((9 << 20) + 5, 19);

  @Rule
  public final Server server;
  private final String way;

  public SharedMemoryIT(String way, List<String> flags) {
    this.way = way;
    server = new Server(null, flags.toArray(new String[0]));
  }

  @Parameterized.Parameters(name = "{0}")
  public static Object[][] ways() {
    return new Object[][] {
        {"shared memory", List.of()},
        {"shared memory, with the server's arena mapped", List.of("--share-arena")},
        {"the socket, as --shared-memory is off", List.of("--shared-memory", "off")}};
  }

  private static Set<String> mappedFiles() throws IOException {
    Set<String> files = new HashSet<>();
    for (String line : Files.readAllLines(Paths.get("/proc/self/maps"))) {
      if (line.contains("/dev/shm/ringcache-")) {
        files.add(line.substring(line.indexOf("/dev/shm")));
      }
    }
    return files;
  }

  @Test
  public void aConnectionSaysItsWayAndUnmapsWhenItCloses() throws Exception {
    Settings settings = new Settings(server.conf(), false);
    // The windows of earlier tests go once their dead servers are noticed.
    eventually("a window is free", () -> {
      Set<String> before = mappedFiles();
      Connection connection = new Connection(settings.servers.get(0), settings);
      String described = connection.describePath();
      connection.close();
      assertThat(before).containsAll(mappedFiles());
      return described.equals(way);
    });
  }

  @Test
  public void readersGetRightBytesWhileTheServerIsKilledAndRestartedUnderThem() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/shared-memory/" + way.length(), CONTENT);
    Set<String> before = mappedFiles();
    try (FileSystem fs = server.newFileSystem()) {
      TestSupport.inParallel(4, thread -> () -> {
        for (int round = 0; round < 6; round++) {
          try (FSDataInputStream in = fs.open(path)) {
            byte[] part = new byte[3 << 20];
            int start = thread * 1_000_003 + round;
            in.readFully(start, part);
            assertArrayEquals(Arrays.copyOfRange(CONTENT, start, start + part.length), part);
            if (thread == 0 && round % 3 == 1) {
              server.kill();
              server.start();
            }
            assertArrayEquals(CONTENT, in.readAllBytes());
          }
        }
        return null;
      });
      server.kill();
      eventually("a dead server's memory is unmapped", () -> before.containsAll(mappedFiles()));
    }
  }
}
