package io.ringcache.hadoop;

import static io.ringcache.hadoop.testkit.TestSupport.counter;
import static io.ringcache.hadoop.testkit.TestSupport.randomBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertThrows;

import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.testkit.Hdfs;
import io.ringcache.hadoop.testkit.Server;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.lang.reflect.Method;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.AbstractFileSystem;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.InvalidPathHandleException;
import org.apache.hadoop.fs.Options.HandleOpt;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathHandle;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.ReadStatistics;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.ClassRule;
import org.junit.Test;

/** What programs use beyond {@code FileSystem.open}: the stream's class, handles, FileContext. */
public class StandInIT {
  /** Its answers can be stale, which a handle must notice. */
  @ClassRule
  public static final Server SERVER = new Server().withTailer("1h");

  private static final int BLOCK_BYTES = 1 << 20;
  private static final byte[] CONTENT = randomBytes(3 * BLOCK_BYTES + 5, 12);
  private static final byte[] OTHER = randomBytes(CONTENT.length, 13);

  private static void assertReads(byte[] content, boolean cached, FSDataInputStream opened)
      throws IOException {
    try (HdfsDataInputStream in = (HdfsDataInputStream) opened) {
      assertArrayEquals(content, in.readAllBytes());
      assertThat(in.getWrappedStream() instanceof CachedInputStream stream
          && stream.file.isServed()).isEqualTo(cached);
    }
  }

  /** Without the node's, which locates a file's blocks for itself when it first misses. */
  private static long clientsLocateCalls() throws IOException {
    return Hdfs.nameNodeCalls("getBlockLocations")
        - SERVER.metric("ringcache_origin_calls_total{op=\"getBlockLocations\"");
  }

  @Test
  public void theStreamAnswersAsHdfsOwnDoes() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/stand-in/stream", CONTENT);
    try (FileSystem fs = SERVER.newFileSystem();
        HdfsDataInputStream ours = (HdfsDataInputStream) fs.open(path);
        HdfsDataInputStream theirs = (HdfsDataInputStream) Hdfs.direct().open(path)) {
      long calls = clientsLocateCalls();
      assertThat(ours.getVisibleLength()).isEqualTo(CONTENT.length);
      assertThat(ours.getAllBlocks()).hasSize(4).extracting(LocatedBlock::getBlock)
          .isEqualTo(theirs.getAllBlocks().stream().map(LocatedBlock::getBlock).toList());
      assertThat(ours.getCurrentBlock()).isNull();
      ReadStatistics statistics = ours.getReadStatistics();
      for (int offset : new int[] {0, 2 * BLOCK_BYTES - 10, BLOCK_BYTES - 5, 3 * BLOCK_BYTES - 5}) {
        for (HdfsDataInputStream in : List.of(ours, theirs)) {
          in.seek(offset);
          in.readFully(new byte[10]);
          in.readFully(7, new byte[3]);
        }
        assertThat(ours.getCurrentBlock()).isEqualTo(theirs.getCurrentBlock());
      }
      assertThat(statistics.getTotalBytesRead()).isEqualTo(52);
      assertThat(ours.getCurrentDatanode()).isNull();
      assertThat(counter(ours, "ringcache_fallback_bytes")).isZero();
      assertThat(clientsLocateCalls()).isEqualTo(calls);

      ours.clearReadStatistics();
      ((CachedInputStream) ours.getWrappedStream()).file.close();
      ours.seek(BLOCK_BYTES / 2);
      ours.readFully(new byte[5000]);
      assertThat(ours.getCurrentDatanode()).isEqualTo(theirs.getCurrentDatanode());
      assertThat(statistics.getTotalBytesRead()).isEqualTo(5000);
    }
  }

  @Test
  public void everyKindOfHandleIsCachedAndKeepsItsPromise() throws Exception {
    Path path = Hdfs.write(Hdfs.direct(), "/stand-in/handles/f", CONTENT);
    try (FileSystem fs = SERVER.newFileSystem()) {
      for (HandleOpt[] kind : List.of(
          HandleOpt.exact(), HandleOpt.path(), HandleOpt.content(), HandleOpt.reference())) {
        PathHandle handle = fs.getPathHandle(fs.listStatus(path.getParent())[0], kind);
        assertReads(CONTENT, true, fs.open(handle));
        assertReads(CONTENT, true, fs.openFile(handle).build().get());
      }
      PathHandle exact = fs.getPathHandle(fs.getFileStatus(path), HandleOpt.exact());
      PathHandle moving = fs.getPathHandle(fs.getFileStatus(path), HandleOpt.reference());
      Hdfs.direct().rename(path, path.suffix(".moved"));
      Hdfs.write(Hdfs.direct(), path.toString(), OTHER);
      assertThrows(InvalidPathHandleException.class, () -> fs.open(exact));
      assertReads(CONTENT, false, fs.open(moving));
      assertReads(OTHER, true, fs.open(path));
      fs.getFileStatus(path.suffix(".moved"));
      assertReads(CONTENT, true, fs.open(moving));
    }
  }

  @Test
  public void aHandleThatMayMoveOutlastsARenameAndItsNode() throws Exception {
    // More blocks than one answer of the NameNode locates.
    byte[] content = randomBytes(24 * BLOCK_BYTES, 14);
    Path path = Hdfs.write(Hdfs.direct(), "/stand-in/long/f", content);
    Server node = new Server();
    node.before();
    try (FileSystem fs = node.newFileSystem();
        FSDataInputStream in =
            fs.open(fs.getPathHandle(fs.getFileStatus(path), HandleOpt.reference()))) {
      assertThat(in.getWrappedStream()).isInstanceOf(CachedInputStream.class);
      Hdfs.direct().rename(path, path.suffix(".moved"));
      node.kill();
      assertArrayEquals(content, in.readAllBytes());
    } finally {
      node.after();
    }
  }

  @Test
  public void fileContextIsCachedAndOtherwiseHdfsOwn() throws Exception {
    Configuration conf = SERVER.conf();
    conf.set("fs.AbstractFileSystem.hdfs.impl", CachingHdfs.class.getName());
    FileContext context = FileContext.getFileContext(conf);
    Path path = Hdfs.write(Hdfs.direct(), "/stand-in/context/f", CONTENT);
    assertReads(CONTENT, true, context.open(path));
    assertReads(CONTENT, true, context.open(context.getFileStatus(path).getPath(), 512));
    assertReads(CONTENT, true, context.openFile(path).build().get());

    context.rename(Hdfs.write(Hdfs.direct(), "/stand-in/next", OTHER), path, Rename.OVERWRITE);
    assertReads(OTHER, true, context.open(path));
    assertThrows(FileNotFoundException.class, () -> context.open(path.suffix("x")));
    context.setPermission(path, new FsPermission("600"));
    FileContext bobs = UserGroupInformation.createRemoteUser("bob").doAs(
        (PrivilegedExceptionAction<FileContext>) () ->
            FileContext.getFileContext(conf));
    assertThrows(AccessControlException.class, () -> bobs.open(path));
  }

  /** A method that FilterFs does not pass on would get the base class's answer, not HDFS's. */
  @Test
  public void fileContextPassesOnAllThatHdfsImplements() throws Exception {
    List<String> dropped = new ArrayList<>();
    for (Method method : AbstractFileSystem.class.getMethods()) {
      if (owner(org.apache.hadoop.fs.Hdfs.class, method) == org.apache.hadoop.fs.Hdfs.class
          && owner(CachingHdfs.class, method) == AbstractFileSystem.class) {
        dropped.add(method.toString());
      }
    }
    assertThat(dropped).isEmpty();
  }

  private static Class<?> owner(Class<?> type, Method method) throws NoSuchMethodException {
    return type.getMethod(method.getName(), method.getParameterTypes()).getDeclaringClass();
  }
}
