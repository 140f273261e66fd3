package io.ringcache.hadoop;

import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.FakeServer;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Programs;
import io.ringcache.hadoop.testkit.Server;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Test;

/** The main class, and the packaged jar on the oldest and newest Hadoop that it supports. */
public class CheckIT {
  @ClassRule
  public static final Server SERVER =
      new Server("{\"deny\": [\"/check/denied\"]}").withTailer("5s");

  private static final String IMPL = "-Dfs.hdfs.impl=" + CachingFileSystem.class.getName();
  private static final String LONG_TIMEOUT = "-D" + Settings.TIMEOUT + "=120s";
  private static final String JAR = "target/ringcache-hadoop.jar";

  @BeforeClass
  public static void writeFiles() throws IOException {
    Hdfs.write(Hdfs.direct(), "/check/table/_SUCCESS", new byte[0]);
    Hdfs.write(Hdfs.direct(), "/check/table/part-0", randomBytes(2 << 20, 6));
    Hdfs.write(Hdfs.direct(), "/check/denied/part-0", new byte[1]);
  }

  private static String servers() {
    return "-D" + Settings.SERVERS + "=" + SERVER.address();
  }

  private static String check(int status, String... args) {
    List<String> all = new ArrayList<>(List.of("-conf", Hdfs.CONF_DIR + "/core-site.xml",
        "-conf", Hdfs.CONF_DIR + "/hdfs-site.xml", "-D", "fs.hdfs.impl.disable.cache=true",
        LONG_TIMEOUT));
    all.addAll(List.of(args));
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    int actual = Check.Diagnosis.run(all.toArray(String[]::new), new PrintStream(out, true, UTF_8));
    assertThat(actual).as(out.toString(UTF_8)).isEqualTo(status);
    return out.toString(UTF_8);
  }

  private static String java(int status, String... args) {
    List<String> words = new ArrayList<>(
        List.of(System.getProperty("java.home") + "/bin/java", "-XX:TieredStopAtLevel=1"));
    words.addAll(List.of(args));
    Programs.Result result = Programs.run(Map.of(), words);
    String output = result.output() + result.errors();
    assertThat(result.status()).as(output).isEqualTo(status);
    return output;
  }

  @Test
  public void saysOkOnlyAfterReadingThroughTheServer() throws IOException {
    long before = SERVER.metric("ringcache_read_bytes_total");
    assertThat(check(0, IMPL, servers(), "/check/table")).contains("part-0", "OK:");
    assertThat(SERVER.metric("ringcache_read_bytes_total") - before).isEqualTo(1 << 20);
  }

  @Test
  public void namesWhatIsInTheWay() throws IOException {
    assertThat(check(1, servers(), "/check/table")).contains("Set fs.hdfs.impl to");
    assertThat(check(1, IMPL, servers(), "file:///")).contains("is not in HDFS");
    assertThat(check(1, IMPL, servers(), "/check/denied")).contains("not_cached", "--rules");
    assertThat(check(1, IMPL, servers(), "/check/missing")).contains("does not exist");
    assertThat(check(1, IMPL, "-D" + Settings.SERVERS + "=a:b")).contains("'a:b' is not");
    assertThat(check(1, IMPL, "-D" + Settings.SERVERS + "=unix:" + Hdfs.CONF_DIR + "/none"))
        .contains("cannot connect", "no server answers");
    try (FakeServer other = new FakeServer(new byte[1])) {
      String toOther = "-D" + Settings.SERVERS + "=" + other.address();
      assertThat(check(1, IMPL, toOther, "/check/denied")).contains("wrong_cluster");
      other.refusal = 8;
      assertThat(check(1, IMPL, toOther, "/check/table"))
          .contains("--origin " + Hdfs.URI_OF_ROOT);
    }
    assertThat(check(2, "--bogus")).isEmpty();
  }

  @Test
  public void withoutHadoopItSaysHowToRunIt() throws Exception {
    assertThat(java(2, "-jar", JAR)).contains("not on the class path", "hadoop jar");
  }

  @Test
  public void theJarReadsAndFallsBackOnHadoop27And35() throws Exception {
    for (String version : List.of("2.7", "3.5")) {
      String classPath = String.join(File.pathSeparator, Hdfs.CONF_DIR.toString(), JAR,
          "target/hadoop-" + version + "/*", "target/test-classes");
      assertThat(java(0, "-cp", classPath, Check.class.getName(), IMPL, LONG_TIMEOUT, servers(),
          "/check/table")).contains("Hadoop " + version, "OK:");
      assertThat(java(0, "-cp", classPath, PortableReader.class.getName(), SERVER.address(),
          "/check/written-by-" + version)).contains("cached, then from HDFS");
    }
  }
}
