package io.ringcache.hadoop.internal.common;

import java.io.IOException;
import org.apache.hadoop.fs.FSDataInputStream;

/** An open by the job's own client, without the cache. */
public interface DirectOpen {
  FSDataInputStream run() throws IOException;
}
