package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Welcome;
import java.io.InterruptedIOException;

/** What only the caller knows about one file: how to ask for it, and whose answer is right. */
public interface OpenChecks {
  /** Whether all that is read of it is to be kept. */
  boolean keeps();

  /** A new request for the file that the caller's own credentials have signed, or empty. */
  default String presign() throws CacheException {
    return "";
  }

  /** Whether this JVM may have changed the file within that time. */
  boolean mayHaveChanged(long withinMs);

  /** Throws unless the server has opened what the caller's own client would have. */
  void verify(Welcome server, Opened opened) throws CacheException, InterruptedIOException;
}
