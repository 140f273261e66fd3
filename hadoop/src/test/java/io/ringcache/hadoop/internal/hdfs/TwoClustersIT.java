package io.ringcache.hadoop.internal.hdfs;

import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Programs;
import io.ringcache.hadoop.testkit.Server;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authentication.util.KerberosName;
import org.junit.AfterClass;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Test;

/** A second cluster, with block tokens, that a job may know by the first one's nameservice. */
public class TwoClustersIT {
  @ClassRule
  public static final Server SERVER = new Server();

  private static final File STATE = new File("target/hdfs-other").getAbsoluteFile();
  private static URI other;

  @BeforeClass
  public static void start() {
    stop();
    Programs.hdfs(STATE, "start", "-D", "dfs.block.access.token.enable=true");
    other = URI.create(Programs.hdfs(STATE, "uri"));
  }

  @AfterClass
  public static void stop() {
    Programs.hdfs(STATE, "stop");
  }

  @Test
  public void aJobReadsTheClusterThatItsOwnSettingsName() throws IOException {
    Configuration moved = SERVER.conf();
    String nameservice = Hdfs.URI_OF_ROOT.getHost();
    moved.set("dfs.ha.namenodes." + nameservice, "new");
    moved.set("dfs.namenode.rpc-address." + nameservice + ".new", other.getAuthority());
    try (FileSystem before = SERVER.newFileSystem();
        FileSystem after = FileSystem.newInstance(moved)) {
      Path changed = Hdfs.write(before, "/two/changed/f", new byte[] {1});
      Path wasEmpty = Hdfs.write(before, "/two/was-empty/f", new byte[0]);
      Path nowEmpty = Hdfs.write(before, "/two/now-empty/f", new byte[] {1});
      Path gone = Hdfs.write(before, "/two/gone/f", new byte[0]);
      Hdfs.write(after, changed.toString(), new byte[] {2});
      Hdfs.write(after, wasEmpty.toString(), new byte[] {2});
      Hdfs.write(after, nowEmpty.toString(), new byte[0]);

      assertThat(readAll(before, changed, true)).containsExactly(1);
      assertThat(readAll(after, wasEmpty, false)).containsExactly(2);
      assertThat(readAll(after, nowEmpty, false)).isEmpty();
      assertThrows(FileNotFoundException.class, () -> after.open(gone));
      assertThat(readAll(after, changed, false)).containsExactly(2);
      assertThat(SERVER.fallbacks().total(Cause.WRONG_CLUSTER)).isOne();
      assertThat(SERVER.fallbacks().total(Cause.UNVERIFIED)).isEqualTo(3);
      assertThat(readAll(before, nowEmpty, true)).containsExactly(1);
    }
  }

  @Test
  public void aUserThatTheNameNodeNamesOtherwiseReadsFromHdfs() throws Exception {
    Server server = new Server().inFrontOf(other.toString(), new File(STATE, "conf"));
    server.before();
    String rules = KerberosName.getRules();
    try {
      Configuration conf = server.conf();
      FileSystem.setDefaultUri(conf, other);
      try (FileSystem ana = Hdfs.as("ana@EXAMPLE.TEST", conf)) {
        Path path = Hdfs.write(ana, "/tmp/named", new byte[] {1});
        readAll(ana, path, true);
        KerberosName.setRules("RULE:[1:$1]s/ana/bob/");
        UserGroupInformation misnamed = UserGroupInformation.createRemoteUser("ana@OTHER.TEST");
        try (FileSystem fs = Hdfs.as(misnamed, conf)) {
          readAll(fs, path, false);
        }
        assertThat(server.fallbacks().total(Cause.UNKNOWN_USER)).isOne();
      }
    } finally {
      KerberosName.setRules(rules);
      server.after();
    }
  }
}
