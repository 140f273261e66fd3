package io.ringcache.hadoop;

import java.io.InterruptedIOException;
import java.nio.ByteBuffer;

/**
 * One version of a file, on whichever server will serve it. When a connection is lost it opens
 * that version again; when that fails too it gives up for good, and its reads return false.
 */
final class CachedFile {
  final Target target;
  final Opened opened;
  final StreamCounters counters = new StreamCounters();
  private final Router router;
  /** Null once given up or closed. */
  private volatile RemoteFile remote;

  /** A read that has been sent, and the server that it went to. */
  static final class Prefetch {
    private final RemoteFile from;
    private final Call call;

    private Prefetch(RemoteFile from, Call call) {
      this.from = from;
      this.call = call;
    }
  }

  CachedFile(Router router, Target target, boolean fresh)
      throws CacheException, InterruptedIOException {
    this.router = router;
    this.target = target;
    remote = router.open(target, Wire.OPEN_ONLY_IF_CACHED | (fresh ? Wire.OPEN_FRESH : 0), null);
    opened = remote.opened;
    if (opened.lastBlock == null) {
      remote.close();
      throw new CacheException(Cause.UNSUPPORTED,
          "the server does not read this path from HDFS, so no fallback could be checked");
    }
  }

  boolean isServed() {
    return remote != null;
  }

  boolean read(long offset, ByteBuffer into) throws InterruptedIOException {
    return read(new long[] {offset}, new ByteBuffer[] {into});
  }

  /** Fills the buffers, in one request, without moving their positions. Thread-safe. */
  boolean read(long[] offsets, ByteBuffer[] buffers) throws InterruptedIOException {
    boolean mayReopen = true;
    for (RemoteFile from = remote; from != null; from = remote) {
      try {
        from.read(newTransfer(offsets, buffers));
        return true;
      } catch (CacheException e) {
        mayReopen &= !recover(from, e, mayReopen);
      }
    }
    return false;
  }

  /** Returns null if the read could not be sent. */
  Prefetch prefetch(long offset, ByteBuffer into) throws InterruptedIOException {
    RemoteFile from = remote;
    if (from == null) {
      return null;
    }
    try {
      Transfer transfer = newTransfer(new long[] {offset}, new ByteBuffer[] {into});
      return new Prefetch(from, from.start(transfer));
    } catch (CacheException e) {
      recover(from, e, true);
      return null;
    }
  }

  /** Waits for the read, and says whether it filled its buffer. */
  boolean finish(Prefetch prefetch) throws InterruptedIOException {
    try {
      prefetch.from.finish(prefetch.call);
      return true;
    } catch (CacheException e) {
      recover(prefetch.from, e, true);
      return false;
    }
  }

  private Transfer newTransfer(long[] offsets, ByteBuffer[] buffers) {
    counters.requests.incrementAndGet();
    return new Transfer(offsets, buffers, counters);
  }

  /** Returns false if another thread has already dealt with this failure. */
  private synchronized boolean recover(RemoteFile failed, CacheException why, boolean mayReopen)
      throws InterruptedIOException {
    if (remote != failed) {
      return false;
    }
    failed.close();
    boolean lost = why.reason() == Cause.DISCONNECTED;
    // One lost connection is no strike: servers cut off idle readers, and interrupts close sockets.
    if (!lost || !mayReopen) {
      failed.server.failed(why);
    }
    RemoteFile next = mayReopen && (lost || why.reason() == Cause.TIMEOUT) ? reopen() : null;
    if (next == null) {
      counters.fallbacks.incrementAndGet();
      router.fallbacks.count(why.reason());
      Log.LOG.info("Reading the rest of " + target.uri() + " from HDFS: " + why.getMessage());
    }
    remote = next;
    return true;
  }

  private RemoteFile reopen() throws InterruptedIOException {
    try {
      RemoteFile reopened = router.open(target, Wire.OPEN_ONLY_IF_CACHED, opened.version);
      counters.reconnects.incrementAndGet();
      return reopened;
    } catch (CacheException e) {
      return null;
    }
  }

  synchronized void close() {
    RemoteFile last = remote;
    remote = null;
    if (last != null) {
      last.close();
    }
  }
}
