package io.ringcache.hadoop.internal.stream;

import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.s3.S3AObject;
import java.io.IOException;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;

/** S3A's own stream on the ETag that the object had when it was opened through the cache. */
public final class S3AFallback extends Fallback {
  private final S3AObject object;

  public S3AFallback(CachedFile file, S3AObject object) {
    super(file.target, file.opened, file::countFallback);
    this.object = object;
  }

  @Override
  FSDataInputStream open() throws IOException {
    FileStatus now = object.status();
    if (!S3AObject.describes(now, expected)) {
      throw changed("it has another ETag", null);
    }
    // S3A holds each of its requests to this status's ETag.
    return object.open(now);
  }

  @Override
  boolean allowsSeekPastEnd() {
    return true;
  }
}
