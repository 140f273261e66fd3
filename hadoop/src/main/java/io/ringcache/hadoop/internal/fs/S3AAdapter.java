package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.client.OpenChecks;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Welcome;
import io.ringcache.hadoop.internal.s3.Bucket;
import io.ringcache.hadoop.internal.s3.S3AObject;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.internal.stream.Hadoop3InputStream;
import io.ringcache.hadoop.internal.stream.RangeLog;
import io.ringcache.hadoop.internal.stream.S3ABypassStream;
import io.ringcache.hadoop.internal.stream.S3AFallback;
import java.io.IOException;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.s3a.S3AFileSystem;

/** Reads a bucket through the cache. Each open carries a request that the job's keys signed. */
public final class S3AAdapter extends CacheAdapter {
  private final Bucket bucket;

  /** Throws an IllegalArgumentException for unusable settings. */
  public S3AAdapter(S3AFileSystem fs, FileSystem.Statistics statistics) throws IOException {
    // Not the authority, which may hold keys.
    super("s3a://" + fs.getUri().getHost(), fs.getConf(), statistics);
    client = CacheClient.of(Settings.forS3(fs.getConf()));
    bucket = new Bucket(fs);
  }

  /** {@code expected} is what the caller says of the object, or null. */
  public FSDataInputStream open(String path, FileStatus expected, S3AObject object)
      throws IOException {
    try {
      return new FSDataInputStream(openCached(path, expected, object));
    } catch (CacheException e) {
      return bypass(new Target(ugi.getShortUserName(), origin, path), e, () -> object.open(null));
    }
  }

  public CachedInputStream openCached(String path, FileStatus expected, S3AObject object)
      throws CacheException, IOException {
    checkPath(path);
    CachedFile file = new CachedFile(client, target(path), checks(path, expected, keep.isOn()));
    statistics.incrementReadOps(1);
    return Hadoop3InputStream.of(file, new S3AFallback(file, object), statistics);
  }

  private OpenChecks checks(String path, FileStatus expected, boolean keeps) {
    return new OpenChecks() {
      @Override
      public boolean keeps() {
        return keeps;
      }

      @Override
      public String presign() throws CacheException {
        return bucket.presign(path);
      }

      /** The presigned request finds the version afresh. */
      @Override
      public boolean mayHaveChanged(long withinMs) {
        return false;
      }

      @Override
      public void verify(Welcome server, Opened opened) throws CacheException {
        if (opened.etag.isEmpty()) {
          throw new CacheException(Cause.UNVERIFIED, "the server gave no ETag");
        }
        if (expected != null && (S3AObject.etag(expected) == null
            ? expected.getLen() != opened.length : !S3AObject.describes(expected, opened))) {
          throw new CacheException(Cause.FILE_CHANGED, "it is not the version that was listed");
        }
      }
    };
  }

  @Override
  Target target(String path) throws CacheException {
    bucket.checkCacheable();
    return new Target(ugi.getShortUserName(), origin, path);
  }

  @Override
  FSDataInputStream logging(FSDataInputStream direct, RangeLog log) {
    return new S3ABypassStream(direct, log);
  }

  /** What is available at the start is the length, up to 2 GiB. Ranges past that are left out. */
  @Override
  long lengthOf(FSDataInputStream direct) throws IOException {
    return direct.available();
  }

  @Override
  public void close() {
    bucket.close();
    super.close();
  }
}
