package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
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
import org.junit.ClassRule;
import org.junit.rules.ExternalResource;
import org.junit.rules.TestRule;
import org.junit.runner.RunWith;
import org.junit.runners.Suite;

/** Hadoop's own contract tests, with the options that HDFS itself declares. */
@RunWith(Suite.class)
@Suite.SuiteClasses({
    ContractIT.Open.class, ContractIT.Seek.class, ContractIT.GetFileStatus.class,
    ContractIT.Unbuffer.class, ContractIT.VectoredRead.class, ContractIT.PathHandle.class,
    ContractIT.Create.class, ContractIT.Append.class, ContractIT.Rename.class,
    ContractIT.Delete.class})
public final class ContractIT {
  @ClassRule
  public static final Server SERVER = new Server();

  private static final Set<Cause> RIGHT_TO_BYPASS =
      Set.of(Cause.NOT_FOUND, Cause.IS_DIRECTORY, Cause.NOT_DIRECTORY, Cause.BEING_WRITTEN);

  private ContractIT() {
  }

  private static final class Contract extends AbstractFSContract {
    private static FileSystem fs;
    private static FallbackCounts fallbacks;

    Contract(Configuration conf) {
      super(conf);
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
    }

    /** Failing open would pass any contract, so a fallback without good cause fails the test. */
    @Override
    public void teardown() {
      assertThat(Cause.values()).filteredOn(cause -> fallbacks.total(cause) > 0)
          .isSubsetOf(RIGHT_TO_BYPASS);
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

  private static final class ServerSendsBytes extends ExternalResource {
    private long before;

    @Override
    protected void before() throws IOException {
      before = SERVER.metric("ringcache_read_bytes_total");
    }

    @Override
    protected void after() {
      try {
        assertThat(SERVER.metric("ringcache_read_bytes_total")).isGreaterThan(before);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  /** Opening, with and without the builder. */
  public static class Open extends AbstractContractOpenTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Seeks and positioned reads. */
  public static class Seek extends AbstractContractSeekTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Status and listings. */
  public static class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Reading on after unbuffer. */
  public static class Unbuffer extends AbstractContractUnbufferTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Vectored reads, into heap and direct buffers. */
  public static class VectoredRead extends AbstractContractVectoredReadTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    public VectoredRead(String bufferType) {
      super(bufferType);
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Handles, which HDFS itself resolves and reads. */
  public static class PathHandle extends AbstractContractPathHandleTest {
    public PathHandle(String name, Options.HandleOpt[] options, boolean serialized) {
      super(name, options, serialized);
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Creating and overwriting. */
  public static class Create extends AbstractContractCreateTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Appending, and reading the result. */
  public static class Append extends AbstractContractAppendTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Renaming, and reading the result. */
  public static class Rename extends AbstractContractRenameTest {
    @ClassRule
    public static final TestRule PROOF = new ServerSendsBytes();

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }

  /** Deleting. */
  public static class Delete extends AbstractContractDeleteTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new Contract(conf);
    }
  }
}
