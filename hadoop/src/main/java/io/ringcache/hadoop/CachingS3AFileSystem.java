package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.HadoopVersion;
import io.ringcache.hadoop.internal.fs.CacheAdapter;
import io.ringcache.hadoop.internal.fs.ReadsThroughCache;
import io.ringcache.hadoop.internal.fs.S3AAdapter;
import io.ringcache.hadoop.internal.s3.S3AObject;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import java.net.URI;
import java.util.Collections;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.impl.OpenFileParameters;
import org.apache.hadoop.fs.s3a.S3AFileSystem;
import org.apache.hadoop.util.LambdaUtils;
import org.apache.hadoop.util.functional.FutureIO;

/**
 * S3A whose reads go through ringcache. Set {@code fs.s3a.impl} to this class.
 *
 * <p>The bucket judges every open by the job's own credentials. Whatever the cache does not serve
 * is opened in S3A itself, so a denial or a missing object gives S3A's own exception.
 */
public class CachingS3AFileSystem extends S3AFileSystem implements ReadsThroughCache {
  private static final String LENGTH_OPTION = "fs.option.openfile.length";
  private static final String SELECT_OPTION = "fs.s3a.select.sql";

  /** Null while the cache cannot be used, and once closed. */
  private volatile S3AAdapter cache;

  /** Hadoop makes instances by reflection, and then calls {@link #initialize}. */
  public CachingS3AFileSystem() {
  }

  @Override
  public void initialize(URI uri, Configuration conf) throws IOException {
    super.initialize(uri, conf);
    try {
      if (!HadoopVersion.HAS_ETAGS) {
        throw new IllegalArgumentException("s3a:// needs Hadoop 3.3.2 or later");
      }
      cache = new S3AAdapter(this, statistics);
    } catch (RuntimeException | LinkageError e) {
      CacheAdapter.logUnusable(getUri(), e);
    }
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    S3AAdapter adapter = cache;
    return adapter == null ? super.open(path, bufferSize)
        : adapter.open(key(path), null, new Direct(path, noOptions().withBufferSize(bufferSize)));
  }

  @Override
  public CompletableFuture<FSDataInputStream> openFileWithOptions(
      Path path, OpenFileParameters parameters) throws IOException {
    S3AAdapter adapter = cache;
    if (adapter == null || !isPlainRead(path, parameters)) {
      return super.openFileWithOptions(path, parameters);
    }
    // In the caller's thread, which knows its Spark task.
    return LambdaUtils.eval(new CompletableFuture<>(),
        () -> adapter.open(key(path), expected(path, parameters), new Direct(path, parameters)));
  }

  /** Anything else is for S3A to honour or refuse. */
  private static boolean isPlainRead(Path path, OpenFileParameters parameters) {
    FileStatus status = parameters.getStatus();
    return parameters.getMandatoryKeys().isEmpty()
        && parameters.getOptions().get(SELECT_OPTION) == null
        && (status == null || status.isFile() && status.getPath().getName().equals(path.getName()));
  }

  /** S3A reads up to the length that it is given, whatever the object's. */
  private static FileStatus expected(Path path, OpenFileParameters parameters) {
    String length = parameters.getOptions().getTrimmed(LENGTH_OPTION, "");
    return parameters.getStatus() != null || !length.matches("[0-9]{1,18}")
        ? parameters.getStatus() : new FileStatus(Long.parseLong(length), false, 1, 0, 0, path);
  }

  private static OpenFileParameters noOptions() {
    return new OpenFileParameters().withMandatoryKeys(Collections.emptySet())
        .withOptions(new Configuration(false));
  }

  private String key(Path path) {
    return "/" + pathToKey(qualify(path));
  }

  @Override
  public CachedInputStream openCached(Path path) throws CacheException, IOException {
    S3AAdapter adapter = cache;
    return adapter == null
        ? null : adapter.openCached(key(path), null, new Direct(path, noOptions()));
  }

  @Override
  public FSDataInputStream openDirect(Path path) throws IOException {
    return new Direct(path, noOptions()).open(null);
  }

  /** Listings take their locations from here too. */
  @Override
  public BlockLocation[] getFileBlockLocations(FileStatus file, long start, long length)
      throws IOException {
    BlockLocation[] blocks = super.getFileBlockLocations(file, start, length);
    S3AAdapter adapter = cache;
    return adapter == null || file == null ? blocks : adapter.locate(key(file.getPath()), blocks);
  }

  @Override
  public void close() throws IOException {
    S3AAdapter last;
    synchronized (this) {
      last = cache;
      cache = null;
    }
    try {
      super.close();
    } finally {
      if (last != null) {
        last.close();
      }
    }
  }

  /** An object in S3A itself, with the caller's options. */
  private final class Direct implements S3AObject {
    private final Path path;
    private final OpenFileParameters parameters;

    Direct(Path path, OpenFileParameters parameters) {
      this.path = path;
      this.parameters = parameters;
    }

    @Override
    public FileStatus status() throws IOException {
      return getFileStatus(path);
    }

    @Override
    public FSDataInputStream open(FileStatus version) throws IOException {
      OpenFileParameters wanted = version == null
          ? parameters : noOptions().withOptions(parameters.getOptions()).withStatus(version);
      return FutureIO.awaitFuture(CachingS3AFileSystem.super.openFileWithOptions(path, wanted));
    }
  }
}
