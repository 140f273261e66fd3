package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.fs.CacheAdapter;
import io.ringcache.hadoop.internal.fs.HdfsAdapter;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.net.URI;
import java.net.URISyntaxException;
import java.util.Collections;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.AbstractFileSystem;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FilterFs;
import org.apache.hadoop.fs.Hdfs;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.fs.impl.AbstractFSBuilderImpl;
import org.apache.hadoop.fs.impl.OpenFileParameters;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.util.LambdaUtils;
import org.apache.hadoop.util.ShutdownHookManager;

/**
 * HDFS for {@code FileContext}, whose reads go through ringcache. Set {@code
 * fs.AbstractFileSystem.hdfs.impl} to this class. All else is left to Hadoop's own {@link Hdfs},
 * so renames stay atomic.
 */
public class CachingHdfs extends FilterFs {
  /** Null if the cache cannot be used. */
  private final HdfsAdapter cache;

  static {
    // Nobody closes a FileContext, so its last fallbacks would go unreported.
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().addShutdownHook(CacheClient::reportAllFallbacks, 0);
    }
  }

  /** Hadoop calls this by reflection. */
  public CachingHdfs(URI uri, Configuration conf) throws IOException, URISyntaxException {
    super(newHdfs(uri, conf));
    cache = newAdapter(getMyFs(), uri.resolve("/"), conf);
  }

  /** Its constructor is hidden, so it cannot be extended. */
  private static AbstractFileSystem newHdfs(URI uri, Configuration conf) throws IOException {
    try {
      Constructor<Hdfs> constructor =
          Hdfs.class.getDeclaredConstructor(URI.class, Configuration.class);
      constructor.setAccessible(true);
      return constructor.newInstance(uri, conf);
    } catch (InvocationTargetException e) {
      if (e.getCause() instanceof RuntimeException) {
        throw (RuntimeException) e.getCause();
      }
      throw new IOException(e.getCause().getMessage(), e.getCause());
    } catch (ReflectiveOperationException e) {
      throw new IOException("ringcache does not support this version of Hadoop", e);
    }
  }

  private static HdfsAdapter newAdapter(AbstractFileSystem hdfs, URI uri, Configuration conf)
      throws IOException {
    try {
      Field client = Hdfs.class.getDeclaredField("dfs");
      client.setAccessible(true);
      return new HdfsAdapter(uri, conf, (DFSClient) client.get(hdfs), hdfs.getStatistics());
    } catch (RuntimeException | ReflectiveOperationException | LinkageError e) {
      CacheAdapter.logUnusable(uri, e);
      return null;
    }
  }

  @Override
  public FSDataInputStream open(Path path) throws IOException {
    return cache == null ? super.open(path) : cache.open(getUriPath(path), () -> super.open(path));
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    return cache == null ? super.open(path, bufferSize)
        : cache.open(getUriPath(path), () -> super.open(path, bufferSize));
  }

  @Override
  public CompletableFuture<FSDataInputStream> openFileWithOptions(
      Path path, OpenFileParameters parameters) {
    AbstractFSBuilderImpl.rejectUnknownMandatoryKeys(
        parameters.getMandatoryKeys(), Collections.emptySet(), "for " + path);
    return LambdaUtils.eval(
        new CompletableFuture<>(), () -> open(path, parameters.getBufferSize()));
  }

  /** The superclass would fetch a whole directory at once. */
  @Override
  public RemoteIterator<FileStatus> listStatusIterator(Path path) throws IOException {
    return getMyFs().listStatusIterator(path);
  }
}
