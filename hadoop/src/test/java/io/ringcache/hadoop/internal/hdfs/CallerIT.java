package io.ringcache.hadoop.internal.hdfs;

import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.FallbackCounts;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.junit.BeforeClass;
import org.junit.ClassRule;
import org.junit.Test;

/** The cache serves the user that HDFS acts for, who is not always the login name. */
public class CallerIT {
  @ClassRule
  public static final Server SERVER = new Server();

  private static final List<String> USERS = List.of("alice", "bob", "carol");

  @BeforeClass
  public static void writePrivateFiles() throws IOException {
    for (String user : USERS) {
      Path path = Hdfs.write(Hdfs.direct(), "/caller/" + user, new byte[] {1});
      Hdfs.direct().setOwner(path, user, null);
      Hdfs.direct().setPermission(path, new FsPermission("600"));
    }
  }

  private static Token<?> tokenOf(String owner) throws IOException {
    try (FileSystem fs = Hdfs.as(owner, Hdfs.conf())) {
      return fs.getDelegationToken(owner);
    }
  }

  private static UserGroupInformation holding(String name, Token<?> token) {
    UserGroupInformation ugi = UserGroupInformation.createRemoteUser(name);
    ugi.addToken(token);
    return ugi;
  }

  private static void assertActsFor(String expected, FileSystem fs) throws IOException {
    readAll(fs, new Path("/caller/" + expected), true);
    for (String user : USERS) {
      if (!user.equals(expected)) {
        assertThrows(AccessControlException.class, () -> fs.open(new Path("/caller/" + user)));
      }
    }
  }

  @Test
  public void aTokenStandsForItsOwnerAndDemandsAProvenServer() throws Exception {
    try (FileSystem fs = Hdfs.as(holding("bob", tokenOf("alice")), SERVER.conf())) {
      assertActsFor("alice", fs);
    }
    FallbackCounts verifying = CacheClient.of(new Settings(SERVER.conf(), true)).fallbacks;
    assertThat(verifying.total(Cause.PERMISSION_DENIED)).isGreaterThanOrEqualTo(2);
  }

  @Test
  public void aProxyUserWithATokenIsThatTokensOwner() throws Exception {
    UserGroupInformation real = holding("bob", tokenOf("alice"));
    Hdfs.as(real, Hdfs.conf()).close();
    UserGroupInformation proxy = UserGroupInformation.createProxyUser("dave", real);
    proxy.addToken(tokenOf("carol"));
    try (FileSystem fs = Hdfs.as(proxy, SERVER.conf())) {
      assertActsFor("carol", fs);
    }
  }

  @Test
  public void aTokenThatTheClientDoesNotUseChangesNothing() throws Exception {
    Token<?> foreign = tokenOf("alice");
    foreign.setService(new Text("ha-hdfs:elsewhere"));
    UserGroupInformation bob = holding("bob", foreign);
    try (FileSystem fs = Hdfs.as(bob, SERVER.conf())) {
      assertActsFor("bob", fs);
      bob.addToken(tokenOf("carol"));
      assertActsFor("bob", fs);
    }
  }

  @Test
  public void aCallerThatHdfsRefusesIsNotServed() throws Exception {
    UserGroupInformation impostor =
        UserGroupInformation.createProxyUser("alice", UserGroupInformation.createRemoteUser("bob"));
    try (FileSystem alice = Hdfs.as("alice", SERVER.conf());
        FileSystem fs = Hdfs.as(impostor, SERVER.conf())) {
      assertActsFor("alice", alice);
      assertThat(assertThrows(IOException.class, () -> fs.open(new Path("/caller/alice"))))
          .hasMessageContaining("not allowed to impersonate");
    }
  }
}
