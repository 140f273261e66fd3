package io.ringcache.hadoop.internal.hdfs;

import static io.ringcache.hadoop.testkit.TestSupport.eventually;
import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.IOException;
import java.lang.reflect.Field;
import java.net.URI;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.junit.Rule;
import org.junit.Test;

/** A server that answers opens from memory, and a JVM that writes. */
public class OwnWritesIT {
  private static final String HITS = "ringcache_metadata_hits_total";

  @Rule
  public final Server server = new Server().withTailer("3s");

  private interface Rename {
    void apply(Path from, Path to) throws IOException;
  }

  private void awaitOpenFromMemory(FileSystem fs, Path path) throws Exception {
    eventually("an open is answered from memory", () -> {
      long hits = server.metric(HITS);
      readAll(fs, path, true);
      return server.metric(HITS) > hits;
    });
  }

  @Test
  public void aChangeByAnyClientIsSeenBeforeTheServerHearsOfIt() throws Exception {
    FileContext context = FileContext.getFileContext(Hdfs.conf());
    try (FileSystem fs = server.newFileSystem();
        DFSClient client = new DFSClient(Hdfs.URI_OF_ROOT, Hdfs.conf());
        FileSystem web = FileSystem.newInstance(webHdfs(), Hdfs.conf())) {
      Map<String, Rename> clients = Map.of(
          "FileContext", (from, to) -> context.rename(from, to, Options.Rename.OVERWRITE),
          "DFSClient", (from, to) ->
              client.rename(from.toString(), to.toString(), Options.Rename.OVERWRITE),
          "WebHDFS", (from, to) ->
              assertThat(web.delete(to, false) && web.rename(from, to)).isTrue(),
          "the jar", (from, to) ->
              ((DistributedFileSystem) fs).rename(from, to, Options.Rename.OVERWRITE),
          "the jar by inode", (from, to) -> {
            long directory = ((HdfsFileStatus) fs.getFileStatus(to.getParent())).getFileId();
            Path byInode = new Path("/.reserved/.inodes/" + directory, to.getName());
            ((DistributedFileSystem) fs).rename(from, byInode, Options.Rename.OVERWRITE);
          });
      for (String name : clients.keySet()) {
        Hdfs.write(Hdfs.direct(), "/own-writes/" + name + "/file", new byte[] {1});
        Hdfs.write(Hdfs.direct(), "/own-writes/" + name + "/draft", new byte[] {2});
      }
      for (String name : clients.keySet()) {
        Path file = new Path("/own-writes/" + name + "/file");
        awaitOpenFromMemory(fs, file);
        server.signalTailer("STOP");
        clients.get(name).apply(new Path(file.getParent(), "draft"), file);
        assertThat(readAll(fs, file, true)).as(name).containsExactly(2);
        server.signalTailer("CONT");
      }
    }
  }

  @Test
  public void theJarsOwnCallsLeaveOtherOpensFreeOfTheNameNode() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/own-writes/steady/file", new byte[] {1});
    try (FileSystem fs = server.newFileSystem()) {
      Callable<Boolean> allFromMemory = () -> {
        long hits = server.metric(HITS);
        for (int round = 0; round < 5; round++) {
          fs.listStatus(path.getParent());
          assertThat(fs.exists(path.suffix(".missing"))).isFalse();
          Hdfs.write(fs, "/own-writes/output/" + round, new byte[1]);
          readAll(fs, path, true);
        }
        return server.metric(HITS) == hits + 5;
      };
      eventually("every open is answered from memory", allFromMemory);
      eventually("an open makes no call", () -> {
        long calls = Hdfs.nameNodeCalls("getBlockLocations|getFileInfo");
        readAll(fs, path, true);
        return Hdfs.nameNodeCalls("getBlockLocations|getFileInfo") == calls;
      });
    }
  }

  @Test
  @SuppressWarnings("unchecked")
  public void statisticsWithoutASchemeFailNoOpen() throws Exception {
    // Hadoop 2.7 registers such statistics, and this release refuses to.
    Field field = FileSystem.class.getDeclaredField("statisticsTable");
    field.setAccessible(true);
    Map<Object, Object> table = (Map<Object, Object>) field.get(null);
    table.put(FileSystem.class, new FileSystem.Statistics((String) null));
    try (FileSystem fs = server.newFileSystem()) {
      Path path = Hdfs.write(Hdfs.direct(), "/own-writes/no-scheme", new byte[] {1});
      assertThat(readAll(fs, path, true)).containsExactly(1);
    } finally {
      table.remove(FileSystem.class);
    }
  }

  private static URI webHdfs() throws IOException {
    return URI.create("webhdfs://" + Hdfs.httpAddress());
  }
}
