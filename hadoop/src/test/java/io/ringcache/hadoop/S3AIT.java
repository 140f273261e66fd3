package io.ringcache.hadoop;

import static io.ringcache.hadoop.testkit.TestSupport.counter;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static io.ringcache.hadoop.testkit.TestSupport.readEveryWay;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.testkit.Minio;
import io.ringcache.hadoop.testkit.Programs;
import io.ringcache.hadoop.testkit.Server;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.s3a.RemoteFileChangedException;
import org.apache.hadoop.util.functional.FutureIO;
import org.junit.ClassRule;
import org.junit.Test;

/** s3a:// on MinIO. The node's own keys read everything, so only the job's can deny. */
public class S3AIT {
  @ClassRule
  public static final Server SERVER = newServer();

  private static final byte[] CONTENT = randomBytes((5 << 20) + 3, 11);

  private static Server newServer() {
    return new Server(null, "--origin", "s3://tests")
        .inFrontOf("s3://" + Minio.BUCKET, Minio.ENVIRONMENT);
  }

  private static Configuration conf(Server server) {
    Configuration conf = server.configure(new Configuration());
    conf.set("fs.s3a.impl", CachingS3AFileSystem.class.getName());
    return Minio.asRoot(conf);
  }

  private static Path put(String key, byte[] content) {
    Minio.put(Minio.BUCKET, key, content);
    return new Path("s3a", Minio.BUCKET, "/" + key);
  }

  private static FileSystem open(Configuration conf) throws IOException {
    return FileSystem.newInstance(new Path("s3a", Minio.BUCKET, "/").toUri(), conf);
  }

  private static FSDataInputStream openListed(FileSystem fs, FileStatus status) throws IOException {
    return FutureIO.awaitFuture(fs.openFile(status.getPath()).withFileStatus(status).build());
  }

  @Test
  public void aSecondReadTakesNothingFromTheBucket() throws Exception {
    Path path = put("t/dt=2026-01-01 10%3A00/ü+*~?#&.parquet", CONTENT);
    try (FileSystem fs = open(conf(SERVER))) {
      assertArrayEquals(CONTENT, readAll(fs, path, true));
      try (FSDataInputStream in = openListed(fs, fs.listFiles(path.getParent(), false).next())) {
        readEveryWay(in, CONTENT, 1, 200);
        assertThat(counter(in, "ringcache_requests")).isPositive();
        assertThat(counter(in, "ringcache_origin_bytes")).isZero();
        assertThat(counter(in, "ringcache_fallback_bytes")).isZero();
        in.seek(CONTENT.length + 1);
        assertThat(in.read()).isEqualTo(-1);
      }
      assertThat(readAll(fs, put("t/empty", new byte[0]), true)).isEmpty();
      assertArrayEquals(new byte[] {7}, readAll(fs, put(path.toUri().getPath().substring(1),
          new byte[] {7}), true));
    }
  }

  @Test
  public void eachKindOfLoginReadsOnlyWhatTheBucketAllowsIt() throws Exception {
    Path ads = put("ads/f", CONTENT);
    Path pay = put("pay/f", CONTENT);
    try (FileSystem root = open(conf(SERVER))) {
      readAll(root, pay, true);
    }
    try (FileSystem fs = open(Minio.asReaderOf("ads", conf(SERVER)))) {
      assertArrayEquals(CONTENT, readAll(fs, ads, true));
      assertDenied(fs, pay);
      // With a status from a listing, S3A asks the bucket only at the first read.
      try (FSDataInputStream in = openListed(fs, fs.listFiles(pay.getParent(), false).next())) {
        assertThrows(AccessDeniedException.class, in::read);
      }
    }
    Configuration wrongSecret = conf(SERVER);
    wrongSecret.set("fs.s3a.secret.key", "not-the-secret");
    for (Configuration conf : List.of(wrongSecret, Minio.asAnonymous(conf(SERVER)))) {
      try (FileSystem fs = open(conf)) {
        assertDenied(fs, pay);
      }
    }
    Minio.put("tests", "public", CONTENT);
    Path open = new Path("s3a://tests/public");
    try (FileSystem fs = FileSystem.newInstance(open.toUri(), Minio.asAnonymous(conf(SERVER)))) {
      assertArrayEquals(CONTENT, readAll(fs, open, true));
    }
  }

  private static void assertDenied(FileSystem fs, Path path) {
    assertThrows(AccessDeniedException.class, () -> fs.open(path));
  }

  @Test
  public void whatIsMissingOrStaleFailsAsInS3A() throws Exception {
    Path path = put("stale/f", CONTENT);
    try (FileSystem fs = open(conf(SERVER))) {
      assertThrows(FileNotFoundException.class, () -> fs.open(path.suffix("x")));
      assertThrows(FileNotFoundException.class, () -> fs.open(path.getParent()));
      assertThrows(FileNotFoundException.class, () -> fs.open(new Path("/")));
      assertThrows(IllegalArgumentException.class, () -> fs.openFile(path).must("x", "y").build());
      try (FSDataInputStream in =
          fs.openFile(path).opt("fs.option.openfile.length", "5").build().get()) {
        assertThat(in.readAllBytes()).hasSize(5);
      }
      FileStatus listed = fs.getFileStatus(path);
      put("stale/f", new byte[CONTENT.length]);
      try (FSDataInputStream in = openListed(fs, listed)) {
        assertThrows(RemoteFileChangedException.class, in::read);
      }
    }
  }

  @Test
  public void aStreamThatLosesItsNodeGoesOnInS3AWithTheSameVersionOrNotAtAll() throws Exception {
    loseTheNode("classic");
  }

  /** The default from Hadoop 3.5 on. */
  @Test
  public void soDoesOneOverS3AsAnalyticsStream() throws Exception {
    loseTheNode("analytics");
  }

  private static void loseTheNode(String streamType) throws Exception {
    Server doomed = newServer();
    doomed.before();
    Configuration conf = conf(doomed);
    conf.set("fs.s3a.input.stream.type", streamType);
    Path kept = put("killed/kept", CONTENT);
    try (FileSystem fs = open(conf); FSDataInputStream in = fs.open(kept);
        FSDataInputStream replaced = fs.open(put("killed/replaced", CONTENT))) {
      readEveryWay(in, CONTENT, 2, 20);
      assertThat(replaced.read()).isEqualTo(CONTENT[0] & 0xff);
      doomed.kill();
      readEveryWay(in, CONTENT, 3, 60);
      assertThat(counter(in, "ringcache_fallback_bytes")).isPositive();
      put("killed/replaced", new byte[CONTENT.length]);
      assertThatThrownBy(replaced::readAllBytes).hasMessageContaining("changed while");
      assertArrayEquals(CONTENT, readAll(fs, kept, false));
    } finally {
      doomed.after();
    }
  }

  @Test
  public void aNodeIsNotAskedForWhatItWouldReadDifferently() throws Exception {
    Path path = put("other/f", CONTENT);
    Configuration otherStore = conf(SERVER);
    otherStore.set("fs.s3a.bucket.lake.endpoint", Minio.ENDPOINT.replace("127.0.0.1", "localhost"));
    Configuration versioned = conf(SERVER);
    versioned.set("fs.s3a.change.detection.source", "versionid");
    versioned.setBoolean("fs.s3a.change.detection.version.required", false);
    for (Configuration conf : List.of(otherStore, versioned)) {
      try (FileSystem fs = open(conf)) {
        assertArrayEquals(CONTENT, readAll(fs, path, false));
      }
    }
    assertThat(SERVER.missed("s3a://lake/other", "outside_origins")).isEqualTo(CONTENT.length);
    assertThat(SERVER.missed("s3a://lake/other", "fallback")).isEqualTo(CONTENT.length);
    Configuration encrypted = conf(SERVER);
    encrypted.set("fs.s3a.encryption.algorithm", "SSE-C");
    encrypted.set("fs.s3a.encryption.key", Base64.getEncoder().encodeToString(new byte[32]));
    try (CachingS3AFileSystem fs = (CachingS3AFileSystem) open(encrypted)) {
      assertThatThrownBy(() -> fs.openCached(path)).hasMessageContaining("decrypt SSE-C");
    }
  }

  @Test
  public void hadoop33SignsWithVersion1OfTheSdkAndAsksTheBucketForItsRegion() {
    Configuration conf = Minio.asReaderOf("old", conf(SERVER));
    conf.unset("fs.s3a.endpoint.region");
    assertThat(check("3.3", "/jackson-(core|databind|annotations)-2", conf, "old"))
        .contains("Hadoop 3.3.4", "they match S3", "OK:");
  }

  @Test
  public void hadoop35AsksTheBucketForItsRegion() {
    Configuration conf = Minio.asReaderOf("new", conf(SERVER));
    conf.unset("fs.s3a.endpoint.region");
    assertThat(check("3.5", "/software/amazon/|/reactive-streams-|/commons-logging-", conf, "new"))
        .contains("Hadoop 3.5.0", "they match S3", "OK:");
  }

  /** What the jar's check says of a new object, under another Hadoop and these of our libraries. */
  private static String check(String hadoop, String libraries, Configuration conf, String folder) {
    put(folder + "/f", CONTENT);
    List<String> words = new ArrayList<>(List.of(System.getProperty("java.home") + "/bin/java",
        "-XX:TieredStopAtLevel=1", "-cp", "target/ringcache-hadoop.jar:target/hadoop-" + hadoop
            + "/*:" + Programs.jarsMatching(libraries
            + "|/http(client|core)-4|/commons-(codec|lang3)-"), Check.class.getName()));
    for (Map.Entry<String, String> setting : conf) {
      if (List.of(conf.getPropertySources(setting.getKey())).contains("programmatically")) {
        words.add("-D" + setting.getKey() + "=" + setting.getValue());
      }
    }
    words.add("s3a://lake/" + folder);
    return Programs.run(Minio.ENVIRONMENT, words).text();
  }
}
