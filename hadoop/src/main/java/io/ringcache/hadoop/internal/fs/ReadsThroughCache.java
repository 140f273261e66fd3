package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import java.io.IOException;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;

/** A file system's two ways to a file, apart, for the check that compares them. */
public interface ReadsThroughCache {
  /** Null if the cache cannot be used at all. */
  CachedInputStream openCached(Path path) throws CacheException, IOException;

  FSDataInputStream openDirect(Path path) throws IOException;
}
