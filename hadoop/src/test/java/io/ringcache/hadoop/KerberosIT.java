package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assume.assumeTrue;

import io.ringcache.hadoop.testkit.Programs;
import io.ringcache.hadoop.testkit.Server;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import javax.tools.ToolProvider;
import org.apache.hadoop.conf.Configuration;
import org.junit.AfterClass;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/**
 * Jobs on Java 8 under their users' own uids, as in secure YARN, with a real KDC and no ringcache
 * token. Both users' files are in the cache before the tests begin.
 */
public class KerberosIT {
  /** Other users cannot reach the build's folders, so the jobs get copies here. */
  @ClassRule
  public static final TemporaryFolder HOST = new TemporaryFolder(new File("/tmp"));

  /** Accounts that every Linux has. */
  private static final String USER = "daemon";
  private static final String OTHER = "bin";
  private static final String FOLDER = "/jobs-" + UUID.randomUUID() + "/";
  private static final String OWN_FILE = FOLDER + USER;
  private static final String OTHERS_FILE = FOLDER + OTHER;

  private static File cluster;
  private static boolean ownsCluster;
  private static Server node;

  @BeforeClass
  public static void start() throws Exception {
    assumeTrue("Skipping KerberosIT: only root can run jobs under other uids",
        "root".equals(System.getProperty("user.name")) || "true".equals(System.getenv("CI")));
    // scripts/test has one running.
    String shared = System.getenv("RINGCACHE_HDFS_DIR");
    cluster = shared == null ? null : new File(shared + "-kerberos");
    if (cluster == null || !new File(cluster, "uri").exists()) {
      cluster = new File("target/hdfs-kerberos").getAbsoluteFile();
      ownsCluster = true;
      hdfs("start", "--kerberos");
    }
    node = new Server(null, "--keytab", cluster + "/kdc/ringcache.keytab")
        .inFrontOf(hdfs("uri"), Map.of(
            "HADOOP_CONF_DIR", cluster + "/conf", "KRB5_CONFIG", cluster + "/kdc/krb5.conf"));
    node.before();
    installHost();
    job("root", "3.3", Map.of("KEYTAB", cluster + "/kdc/hdfs.keytab"),
        "keytab hdfs/localhost", "create " + OWN_FILE, "create " + OTHERS_FILE);
    for (String user : List.of(USER, OTHER)) {
      assertThat(job(user, "2.7", Map.of("KEYTAB", at(user + "/keytab")), "keytab " + user,
          "read " + FOLDER + user, "save-token " + at(user + "/token")))
          .contains("read " + user + " cached");
    }
  }

  @AfterClass
  public static void stop() {
    if (node != null) {
      node.after();
    }
    if (ownsCluster) {
      hdfs("stop");
    }
  }

  private static String hdfs(String... args) {
    return Programs.hdfs(cluster, args);
  }

  private static String at(String name) {
    return new File(HOST.getRoot(), name).toString();
  }

  private static String run(String... words) {
    return Programs.run(Map.of("RINGCACHE_KDC_DIR", cluster + "/kdc",
        "KRB5_CONFIG", at("krb5.conf")), words).text();
  }

  private static void installHost() throws IOException {
    run("cp", "-rL", run("../scripts/java8"), at("jre"));
    run("cp", "-r", "target/ringcache-hadoop.jar", "target/hadoop-2.7", "target/hadoop-3.3",
        cluster + "/conf", cluster + "/kdc/krb5.conf", at(""));
    assertThat(ToolProvider.getSystemJavaCompiler().run(null, null, null, "--release", "8",
        "-proc:none", "-nowarn", "-d", at("conf"), "-cp", System.getProperty("java.class.path"),
        "src/test/java/io/ringcache/hadoop/SecureJob.java")).isZero();
    Configuration site = node.configure(new Configuration(false));
    site.addResource(new org.apache.hadoop.fs.Path(cluster + "/conf/core-site.xml"));
    try (OutputStream out = Files.newOutputStream(Path.of(at("conf/core-site.xml")))) {
      site.writeXml(out);
    }
    run("chmod", "-R", "a+rX", at(""));
    for (String user : List.of(USER, OTHER)) {
      run("install", "-d", "-m", "700", "-o", user, at(user));
      run("install", "-m", "600", "-o", user, run("../scripts/kdc", "add", user),
          at(user + "/keytab"));
    }
  }

  private static List<String> job(
      String uid, String hadoop, Map<String, String> login, String... steps) {
    List<String> words = new ArrayList<>(List.of("setpriv", "--reuid", uid, "--regid", uid,
        "--clear-groups", at("jre/bin/java"), "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
        "-Djava.security.krb5.conf=" + at("krb5.conf"), "-cp",
        String.join(":", at("conf"), at("ringcache-hadoop.jar"), at("hadoop-" + hadoop + "/*")),
        SecureJob.class.getName()));
    words.addAll(List.of(steps));
    Map<String, String> environment = new HashMap<>(Map.of("KRB5CCNAME", at("no-ticket")));
    environment.putAll(login);
    List<String> lines = Programs.run(environment, words).text().lines().toList();
    assertThat(lines).startsWith("java 1.8");
    return lines;
  }

  private static void assertCachedAsItself(String hadoop, Map<String, String> login,
      String... first) throws IOException {
    List<String> steps = new ArrayList<>(List.of(first));
    steps.addAll(List.of("read " + OWN_FILE, "read " + OTHERS_FILE, "claim " + OWN_FILE,
        "claim " + OTHERS_FILE));
    long fetched = node.metric("ringcache_origin_bytes_total");
    assertThat(job(USER, hadoop, login, steps.toArray(String[]::new))).endsWith(
        "read " + USER + " cached", "read denied", "claim allowed", "claim permission_denied");
    assertThat(node.metric("ringcache_origin_bytes_total")).isPositive().isEqualTo(fetched);
  }

  @Test
  public void aTicket() throws IOException {
    String cache = at(USER + "/ticket");
    run("sh", "-c", "PATH=$PATH:$(../scripts/unpack kinit:krb5-user) kinit \"$@\"", "kinit",
        "-kt", at(USER + "/keytab"), "-c", cache, USER);
    run("chown", USER, cache);
    assertCachedAsItself("2.7", Map.of("KRB5CCNAME", cache));
  }

  @Test
  public void aKeytab() throws IOException {
    assertCachedAsItself("3.3", Map.of("KEYTAB", at(USER + "/keytab")), "keytab " + USER);
  }

  @Test
  public void onlyADelegationToken() throws IOException {
    assertCachedAsItself("3.3", Map.of("HADOOP_TOKEN_FILE_LOCATION", at(USER + "/token")));
  }

  /** As where YARN runs every container under one uid. That uid's own file must stay closed. */
  @Test
  public void aJobUnderAnotherUidReadsFromHdfsAndShowsInStatus() throws IOException {
    run("install", "-m", "600", "-o", OTHER, at(USER + "/token"), at(OTHER + "/borrowed"));
    assertThat(job(OTHER, "2.7", Map.of("HADOOP_TOKEN_FILE_LOCATION", at(OTHER + "/borrowed")),
        "read " + OWN_FILE, "read " + OTHERS_FILE))
        .endsWith("read " + USER + " from HDFS", "read denied");
    assertThat(node.json("status").at("/unidentified/users").findValuesAsText("user"))
        .contains(USER);
  }
}
