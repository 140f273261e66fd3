package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.net.URI;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** What the file system sends. A cached open must work with no NameNode at all. */
public class CachingFileSystemTest {
  private FakeServer server;
  private CachingFileSystem fs;

  @Before
  public void start() throws Exception {
    server = new FakeServer(new byte[] {42});
    fs = new CachingFileSystem();
    // The fake's port is not a NameNode, but nothing here may find that out.
    UserGroupInformation.createRemoteUser("ana").doAs((PrivilegedExceptionAction<Void>) () -> {
      fs.initialize(URI.create("hdfs://" + server.address() + "/ignored"), server.conf());
      return null;
    });
  }

  @After
  public void stop() throws IOException {
    fs.close();
    server.close();
  }

  @Test
  public void anOpenCarriesTheOwnerAndTheLiteralUri() throws IOException {
    try (FSDataInputStream in = fs.open(new Path("a b/ü+%20#?.orc"))) {
      assertThat(in.read()).isEqualTo(42);
    }
    assertThat(server.opens).containsExactly(new FakeServer.Open("ana",
        "hdfs://" + server.address() + "/user/ana/a b/ü+%20#?.orc", 2, false));
    assertThat(server.connections).hasValue(1);
  }

  @Test
  public void aPathThatABuilderWritesIsOpenedFresh() throws Exception {
    Path path = new Path("/built/file");
    fs.openFile(path).build().get().close();
    fs.createFile(path);
    fs.openFile(path).build().get().close();
    assertThat(server.opens).extracting(FakeServer.Open::flags).containsExactly(2, 3);
  }

  @Test
  public void anotherFileSystemsPathIsRefusedAsHdfsDoes() {
    assertThatThrownBy(() -> fs.open(new Path("hdfs://other:1/f")))
        .hasMessageContaining("Wrong FS");
    assertThat(server.opens).isEmpty();
  }

  @Test
  public void aClosedFileSystemOpensNothing() throws IOException {
    fs.close();
    assertThatThrownBy(() -> fs.open(new Path("/f"))).hasMessage("Filesystem closed");
  }
}
