package io.ringcache.hadoop.internal.transport;

import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Credentials;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.AfterClass;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** A server that demands a token and speaks TLS. */
public class AccessIT {
  @ClassRule
  public static final TemporaryFolder SECRETS = new TemporaryFolder(new File("target"));

  private static final byte[] CONTENT = randomBytes((3 << 20) + 11, 9);
  private static Server server;
  private static Path path;

  @BeforeClass
  public static void start() throws Exception {
    for (String name : new String[] {"ours", "theirs"}) {
      run(("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=" + name
          + " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
          + " -keyout " + name + ".key -out " + name + ".crt").split(" "));
    }
    String token = run(new File(System.getProperty("ringcache.binary")).getAbsolutePath(),
        "token", "presto", "--acts-for=alice", "--credentials=credentials");
    Files.writeString(new File(secret("token")).toPath(), "\ufeff " + token.trim() + "\r\n\r\n");
    Files.writeString(new File(secret("forged")).toPath(), "x" + token);
    path = Hdfs.write(Hdfs.direct(), "/access/file", CONTENT);
    server = new Server(null, "--credentials", secret("credentials"),
        "--tls-cert", secret("ours.crt"), "--tls-key", secret("ours.key"));
    server.before();
  }

  @AfterClass
  public static void stop() {
    server.after();
  }

  private static String run(String... words) throws Exception {
    Process process = new ProcessBuilder(words).directory(SECRETS.getRoot()).start();
    String output = process.inputReader().readLine();
    assertThat(process.waitFor()).as(words[0]).isZero();
    return output;
  }

  private static String secret(String name) {
    return name.isEmpty() ? "" : new File(SECRETS.getRoot(), name).getAbsolutePath();
  }

  private static Configuration conf(String token, String ca) {
    Configuration conf = server.conf();
    conf.set(Credentials.TOKEN_FILE, secret(token));
    conf.set(Credentials.CA_FILE, secret(ca));
    return conf;
  }

  private static void assertReadsFromHdfs(FileSystem fs) throws IOException {
    try (FSDataInputStream in = fs.open(path)) {
      assertThat(in.getWrappedStream()).isNotInstanceOf(CachedInputStream.class);
      assertArrayEquals(CONTENT, in.readAllBytes());
    }
  }

  @Test
  public void theCacheServesTheUsersThatTheTokenActsFor() throws Exception {
    Configuration conf = conf("token", "ours.crt");
    try (FileSystem alice = Hdfs.as("alice", conf); FileSystem bob = Hdfs.as("bob", conf);
        FSDataInputStream in = alice.open(path)) {
      TestSupport.readEveryWay(in, CONTENT, CONTENT.length, 100);
      assertThat(TestSupport.counter(in, "ringcache_fallbacks")).isZero();
      assertReadsFromHdfs(bob);
    }
  }

  @Test
  public void aWrongTokenOrCertificateIsNamedAndCostsNoQuery() throws Exception {
    String byName = server.address().replace("127.0.0.1", "localhost");
    for (String[] row : new String[][] {
        {"", "ours.crt", server.address(), Credentials.TOKEN_FILE},
        {"forged", "ours.crt", server.address(), "token whose SHA-256"},
        {"missing", "ours.crt", server.address(), "missing"},
        {"token", "", server.address(), Credentials.CA_FILE},
        {"token", "theirs.crt", server.address(), "theirs.crt"},
        {"token", "ours.key", server.address(), "certificates in PEM"},
        {"token", "ours.crt", byName, "localhost"}}) {
      Configuration conf = conf(row[0], row[1]);
      conf.set(Settings.SERVERS, row[2]);
      Settings settings = new Settings(conf, false);
      CacheException refusal = assertThrows(CacheException.class,
          () -> new Connection(settings.servers.get(0), settings));
      assertThat(refusal).hasMessageContaining(row[3]);
      assertThat(refusal.reason()).isEqualTo(Cause.UNAUTHENTICATED);
    }
    try (FileSystem fs = Hdfs.as("alice", conf("forged", "ours.crt"))) {
      assertReadsFromHdfs(fs);
    }
  }
}
