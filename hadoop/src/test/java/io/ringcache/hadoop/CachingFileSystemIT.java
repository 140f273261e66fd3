package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ringcache.hadoop.internal.config.KeepSetting;
import io.ringcache.hadoop.internal.hdfs.NameNodes;
import io.ringcache.hadoop.internal.protocol.Wire;
import io.ringcache.hadoop.testkit.FakeServer;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.ipc.RPC;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** What the file system sends. */
public class CachingFileSystemIT {
  private FakeServer server;
  private FileSystem fs;

  @Before
  public void start() throws Exception {
    server = new FakeServer(new byte[] {42});
    Configuration conf = Hdfs.conf();
    conf.addResource(server.conf("fs.hdfs.impl", CachingFileSystem.class.getName()));
    fs = Hdfs.as("ana", conf);
  }

  @After
  public void stop() throws IOException {
    fs.close();
    server.close();
  }

  @Test
  public void anOpenCarriesTheOwnerAndTheLiteralUriAndIsNotTakenOnTrust() throws Exception {
    assertThatThrownBy(() -> fs.open(new Path("a b/ü+%20#?.orc")))
        .isInstanceOf(FileNotFoundException.class);
    assertThat(server.opens).extracting(open -> open.user() + " " + open.uri())
        .containsExactly("ana " + Hdfs.URI_OF_ROOT + "/user/ana/a b/ü+%20#?.orc");
    TestSupport.eventually("the handle is closed", () -> server.handles.get() == 0);
  }

  @Test
  public void opensAskToBeKeptOnlyWhereTheSettingSays() throws Exception {
    for (String value : List.of("false", " TRUE ", "'true'", "yes")) {
      Configuration conf = new Configuration(fs.getConf());
      conf.set(KeepSetting.KEY, value);
      try (FileSystem keeping = Hdfs.as("ana", conf)) {
        assertThatThrownBy(() -> keeping.open(new Path("/absent")))
            .isInstanceOf(FileNotFoundException.class);
      }
    }
    assertThat(server.opens).extracting(open -> (open.flags() & Wire.OPEN_KEEP) != 0)
        .containsExactly(false, true, true, false);
  }

  @Test
  public void anotherFileSystemsPathIsRefusedAsHdfsDoes() {
    assertThatThrownBy(() -> fs.open(new Path("hdfs://other:1/f")))
        .hasMessageContaining("Wrong FS");
    assertThat(server.opens).isEmpty();
  }

  @Test
  public void theClientStillTellsItsNameNodesAddress() throws IOException {
    assertThat(RPC.getServerAddress(((DistributedFileSystem) fs).getClient().getNamenode()))
        .isIn(new NameNodes(Hdfs.URI_OF_ROOT, Hdfs.conf()).addresses);
  }

  @Test
  public void aClosedFileSystemOpensNothing() throws IOException {
    fs.close();
    assertThatThrownBy(() -> fs.open(new Path("/f"))).hasMessage("Filesystem closed");
  }
}
