package io.ringcache.hadoop;

import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static io.ringcache.hadoop.testkit.TestSupport.readAll;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.hdfs.OwnWrites;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import io.ringcache.hadoop.testkit.TestSupport;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.ipc.CallerContext;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.After;
import org.junit.Before;
import org.junit.ClassRule;
import org.junit.Test;

/** A healthy server: the same answers as HDFS and, once warm, at no more cost to the NameNode. */
public class ReadThroughIT {
  @ClassRule
  public static final Server SERVER = new Server("{\"deny\": [\"/uncached\"]}");

  private static final byte[] CONTENT = randomBytes((3 << 20) + 11, 5);
  private static final int OPENS = 12;

  private FileSystem fs;

  @Before
  public void connect() throws IOException {
    fs = SERVER.newFileSystem();
  }

  @After
  public void disconnect() throws IOException {
    fs.close();
  }

  @Test
  public void awkwardNamesAndSizesReadTheSameColdAndWarm() throws Exception {
    for (int length : new int[] {0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, CONTENT.length}) {
      byte[] content = Arrays.copyOf(CONTENT, length);
      Path path = Hdfs.write(Hdfs.direct(), "/names/day=1%3A2 ü+#?[*]/" + length, content);
      assertArrayEquals(content, readAll(fs, path, true));
      try (FSDataInputStream in = fs.open(path)) {
        TestSupport.readEveryWay(in, content, length, 100);
        assertThat(TestSupport.counter(in, "ringcache_origin_bytes")).isZero();
        assertThat(TestSupport.counter(in, "ringcache_fallbacks")).isZero();
      }
    }
  }

  @Test
  public void theAuditLogNamesTheQuery() throws IOException {
    Path path = Hdfs.write(Hdfs.direct(), "/audited/file", CONTENT);
    CallerContext.setCurrent(new CallerContext.Builder("query\t42").build());
    try {
      assertArrayEquals(CONTENT, readAll(fs, path, true));
    } finally {
      CallerContext.setCurrent(null);
    }
    // The server makes a space of the tab, which tells its call from this JVM's.
    assertThat(Hdfs.callerContexts(path)).contains("query 42");
  }

  @Test
  public void aWriterSeesItsOwnChanges() throws IOException {
    Path path = Hdfs.write(fs, "/own/file", new byte[] {1, 2});
    assertThat(readAll(fs, path, true)).containsExactly(1, 2);
    Hdfs.write(fs, "/own/file", new byte[] {3, 4});
    assertThat(readAll(fs, path, true)).containsExactly(3, 4);
    try (FSDataOutputStream out = fs.append(path)) {
      out.write(5);
      out.hflush();
      assertThat(readAll(fs, path, false)).containsExactly(3, 4, 5);
    }
    assertThat(readAll(fs, path, true)).containsExactly(3, 4, 5);
    fs.delete(path.getParent(), true);
    assertThrows(FileNotFoundException.class, () -> fs.open(path));
    fs.rename(Hdfs.write(fs, "/staged/file", new byte[] {6, 7, 8}).getParent(), path.getParent());
    assertThat(readAll(fs, path, true)).containsExactly(6, 7, 8);
  }

  @Test
  public void everyKindOfChangeMakesTheNextOpenFresh() throws Exception {
    interface Change {
      void apply(Path path) throws IOException;
    }

    List<Change> changes = List.of(
        path -> Hdfs.write(fs, path.toString(), CONTENT),
        path -> fs.createNonRecursive(path, true, 4096, (short) 1, 1 << 20, null).close(),
        path -> fs.createFile(path).overwrite(true).build().close(),
        path -> ((CachingFileSystem) fs).getClient().delete(path.toString(), false),
        path -> fs.append(path).close(),
        path -> fs.appendFile(path).build().close(),
        path -> fs.truncate(path, 0),
        path -> fs.concat(path, new Path[] {Hdfs.write(Hdfs.direct(), path + "+", new byte[1])}),
        path -> fs.rename(path, path.suffix("-moved")),
        path -> fs.delete(path.getParent(), true),
        path -> fs.delete(new Path(path.toUri().resolve(".")), true),
        path -> fs.setPermission(path, new FsPermission("600")),
        path -> fs.setAcl(path, AclEntry.parseAclSpec("user::rw-,group::---,other::---", true)),
        path -> fs.modifyAclEntries(path, AclEntry.parseAclSpec("user:bob:---", true)),
        path -> fs.removeAclEntries(path, AclEntry.parseAclSpec("user:bob", false)),
        path -> fs.removeAcl(path),
        path -> fs.setOwner(path, "bob", null));
    for (int index = 0; index < changes.size(); index++) {
      Path path = Hdfs.write(Hdfs.direct(), "/changes/" + index + "/file", new byte[1]);
      assertThat(wasWrittenHere(path)).isFalse();
      changes.get(index).apply(path);
      assertThat(wasWrittenHere(path)).as("%s", path).isTrue();
    }
  }

  private static boolean wasWrittenHere(Path path) {
    return OwnWrites.PATHS.covers(path.toString());
  }

  @Test
  public void denialsAndMissingFilesThrowWhatHdfsThrows() throws Exception {
    Path secret = Hdfs.write(Hdfs.direct(), "/errors/secret", CONTENT);
    Hdfs.direct().setPermission(secret, new FsPermission("600"));
    assertArrayEquals(CONTENT, readAll(fs, secret, true));
    UserGroupInformation.createRemoteUser("bob").doAs((PrivilegedExceptionAction<Void>) () -> {
      try (FileSystem cached = SERVER.newFileSystem(); FileSystem plain = Hdfs.direct()) {
        assertThrows(AccessControlException.class, () -> cached.open(secret));
        for (String name : List.of("/errors/secret", "/errors/missing", "/errors",
            "/errors/secret/below", "/errors/a:b")) {
          Path path = new Path(null, null, name);
          Exception expected = assertThrows(Exception.class, () -> plain.open(path));
          assertThatThrownBy(() -> cached.open(path)).isExactlyInstanceOf(expected.getClass())
              .hasMessageStartingWith(expected.getMessage().lines().findFirst().orElseThrow());
        }
      }
      return null;
    });
  }

  @Test
  public void unusableSettingsCostOnlyTheCache() throws IOException {
    Path path = Hdfs.write(Hdfs.direct(), "/settings/file", CONTENT);
    Configuration conf = SERVER.conf();
    conf.set(Settings.SERVERS, "no:port");
    try (FileSystem misconfigured = FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf)) {
      assertArrayEquals(CONTENT, readAll(misconfigured, path, false));
    }
  }

  @Test
  @SuppressWarnings("deprecation") // Spark's input metrics still come from these.
  public void bytesReadCountInTheFileSystemsStatistics() throws IOException {
    Path path = Hdfs.write(Hdfs.direct(), "/statistics/file", CONTENT);
    FileSystem.Statistics statistics = FileSystem.getStatistics("hdfs", CachingFileSystem.class);
    long before = statistics.getBytesRead();
    readAll(fs, path, true);
    assertThat(statistics.getBytesRead() - before).isEqualTo(CONTENT.length);
  }

  @Test
  public void aWarmOpenCostsTheNameNodeOneCall() throws IOException {
    for (int file = 0; file < OPENS; file++) {
      Hdfs.write(Hdfs.direct(), "/calls/" + file, Arrays.copyOf(CONTENT, 1_200_000));
      Hdfs.write(Hdfs.direct(), "/uncached/" + file, new byte[1000]);
    }
    assertThat(callsPerRead("plain HDFS", Hdfs.direct(), "/calls/", false)).isEqualTo(1);
    // The blocks, the inode, and one confirmation for both of the file's pages or one for each.
    assertThat(callsPerRead("cold", fs, "/calls/", true)).isBetween(3L, 4L);
    assertThat(callsPerRead("warm", fs, "/calls/", true)).isEqualTo(1);
    assertThat(callsPerRead("denied by rules", fs, "/uncached/", false)).isEqualTo(1);
  }

  /** Rounded, because a client's first use asks for defaults, and the NameNode counts late. */
  private static long callsPerRead(String what, FileSystem from, String directory, boolean cached)
      throws IOException {
    long before = Hdfs.nameNodeCalls();
    for (int file = 0; file < OPENS; file++) {
      readAll(from, new Path(directory + file), cached);
    }
    double calls = (Hdfs.nameNodeCalls() - before) / (double) OPENS;
    System.out.printf("NameNode calls per open and whole read, %s: %.2f%n", what, calls);
    return Math.round(calls);
  }
}
