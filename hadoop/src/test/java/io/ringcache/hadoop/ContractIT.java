package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.internal.client.FallbackCounts;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.testkit.Server;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.AbstractContractAppendTest;
import org.apache.hadoop.fs.contract.AbstractContractCreateTest;
import org.apache.hadoop.fs.contract.AbstractContractDeleteTest;
import org.apache.hadoop.fs.contract.AbstractContractGetFileStatusTest;
import org.apache.hadoop.fs.contract.AbstractContractOpenTest;
import org.apache.hadoop.fs.contract.AbstractContractPathHandleTest;
import org.apache.hadoop.fs.contract.AbstractContractRenameTest;
import org.apache.hadoop.fs.contract.AbstractContractSeekTest;
import org.apache.hadoop.fs.contract.AbstractContractUnbufferTest;
import org.apache.hadoop.fs.contract.AbstractContractVectoredReadTest;
import org.apache.hadoop.fs.contract.AbstractFSContract;
import org.junit.AfterClass;
import org.junit.ClassRule;
import org.junit.experimental.runners.Enclosed;
import org.junit.runner.RunWith;

/** Hadoop's own contract tests, with the options that HDFS itself declares. */
@RunWith(Enclosed.class)
public final class ContractIT {
  @ClassRule
  public static final Server SERVER = new Server();

  private static final Set<Cause> EXPECTED_FALLBACKS =
      Set.of(Cause.NOT_FOUND, Cause.IS_DIRECTORY, Cause.NOT_DIRECTORY, Cause.BEING_WRITTEN);
  private static final Set<Class<?>> READ_FROM_SERVER = new HashSet<>();

  private ContractIT() {
  }

  @AfterClass
  public static void theContractsThatReadUsedTheServer() {
    assertThat(READ_FROM_SERVER).contains(
        Open.class, Seek.class, Unbuffer.class, VectoredRead.class, Append.class, Rename.class,
        PathHandle.class);
  }

  private static final class Contract extends AbstractFSContract {
    private static FileSystem fs;
    private static FallbackCounts fallbacks;

    private final Object test;
    private long sentBytes;

    Contract(Object test, Configuration conf) {
      super(conf);
      this.test = test;
      for (String feature : List.of("append", "atomic-directory-delete", "atomic-rename",
          "block-locality", "concat", "seek", "strict-exceptions", "unix-permissions", "settimes",
          "getfilestatus", "file-reference", "content-check", "unbuffer", "hflush", "hsync",
          "positioned-readable")) {
        conf.setBoolean(getConfKey("supports-" + feature), true);
      }
      for (String trait : List.of("is-case-sensitive", "rejects-seek-past-eof",
          "rename-returns-false-if-dest-exists", "rename-returns-false-if-source-missing")) {
        conf.setBoolean(getConfKey(trait), true);
      }
    }

    @Override
    public void init() throws IOException {
      if (fs == null) {
        fs = SERVER.newFileSystem();
        fallbacks = SERVER.fallbacks();
      }
      assertThat(fs).isInstanceOf(CachingFileSystem.class);
      sentBytes = SERVER.metric("ringcache_read_bytes_total");
    }

    /** Failing open would pass any contract, so a fallback without good cause fails the test. */
    @Override
    public void teardown() throws IOException {
      if (SERVER.metric("ringcache_read_bytes_total") > sentBytes) {
        READ_FROM_SERVER.add(test.getClass());
      }
      assertThat(Cause.values()).filteredOn(cause -> fallbacks.total(cause) > 0)
          .isSubsetOf(EXPECTED_FALLBACKS);
    }

    @Override
    public FileSystem getTestFileSystem() {
      return fs;
    }

    @Override
    public String getScheme() {
      return "hdfs";
    }

    @Override
    public Path getTestPath() {
      return new Path("/contract");
    }
  }

  /** Opening, with and without the builder. */
  public static class Open extends AbstractContractOpenTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Seeks and positioned reads. */
  public static class Seek extends AbstractContractSeekTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Status and listings. */
  public static class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Reading on after unbuffer. */
  public static class Unbuffer extends AbstractContractUnbufferTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Vectored reads, into heap and direct buffers. */
  public static class VectoredRead extends AbstractContractVectoredReadTest {
    public VectoredRead(String bufferType) {
      super(bufferType);
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Handles, which HDFS itself resolves. */
  public static class PathHandle extends AbstractContractPathHandleTest {
    public PathHandle(String name, Options.HandleOpt[] options, boolean serialized) {
      super(name, options, serialized);
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Creating and overwriting. */
  public static class Create extends AbstractContractCreateTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Appending, and reading the result. */
  public static class Append extends AbstractContractAppendTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Renaming, and reading the result. */
  public static class Rename extends AbstractContractRenameTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }

  /** Deleting. */
  public static class Delete extends AbstractContractDeleteTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(this, conf);
    }
  }
}
