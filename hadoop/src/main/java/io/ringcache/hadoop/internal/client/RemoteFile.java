package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.client.CacheServer.Handle;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Transfer;
import io.ringcache.hadoop.internal.transport.Call;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One version of a file, open on one server. Threads that read it at the same time each get a
 * handle on a connection of its own, kept until the file is closed.
 */
final class RemoteFile {
  private static final int MAX_HANDLES = 16;

  final CacheServer server;
  final Opened opened;
  private final Target target;
  private final OpenChecks checks;
  private final List<Handle> handles = new CopyOnWriteArrayList<>();
  /** Attempts count too, so that a file that cannot have more handles soon stops asking. */
  private final AtomicInteger opensLeft = new AtomicInteger(MAX_HANDLES - 1);
  private boolean closed;

  RemoteFile(CacheServer server, Target target, OpenChecks checks, Handle first) {
    this.server = server;
    this.target = target;
    this.checks = checks;
    this.opened = first.opened;
    handles.add(first);
  }

  boolean isInCluster() {
    return handles.get(0).connection.isInCluster();
  }

  void read(Transfer transfer) throws CacheException, InterruptedIOException {
    Handle handle = acquireHandle();
    try {
      finish(handle.startRead(transfer));
    } finally {
      handle.readers.decrementAndGet();
    }
  }

  /** Sends a read without waiting for it. */
  Call start(Transfer transfer) throws CacheException, InterruptedIOException {
    return leastBusyHandle().startRead(transfer);
  }

  void finish(Call call) throws CacheException, InterruptedIOException {
    call.connection.finish(call);
    server.readSucceeded();
  }

  private Handle acquireHandle() throws CacheException, InterruptedIOException {
    Handle handle = leastBusyHandle();
    for (; handle.readers.get() == 0; handle = leastBusyHandle()) {
      if (handle.readers.compareAndSet(0, 1)) {
        return handle;
      }
    }
    Handle added = opensLeft.get() > 0 && opensLeft.getAndDecrement() > 0 ? addHandle() : null;
    if (added != null) {
      return added;
    }
    handle.readers.incrementAndGet();
    return handle;
  }

  private Handle leastBusyHandle() throws CacheException {
    Handle leastBusy = null;
    for (Handle handle : handles) {
      if (!handle.connection.isClosed()
          && (leastBusy == null || handle.readers.get() < leastBusy.readers.get())) {
        leastBusy = handle;
      }
    }
    if (leastBusy == null) {
      throw new CacheException(Cause.DISCONNECTED, "the connection is closed");
    }
    return leastBusy;
  }

  /** Returns null on failure: the file may have been renamed, and the old handles still work. */
  private Handle addHandle() throws InterruptedIOException {
    Handle handle;
    try {
      handle = server.open(target, checks, opened.version, false);
    } catch (CacheException e) {
      return null;
    }
    synchronized (this) {
      if (!closed) {
        handle.readers.incrementAndGet();
        handles.add(handle);
        return handle;
      }
    }
    server.close(handle);
    return null;
  }

  synchronized void close() {
    closed = true;
    handles.forEach(server::close);
    handles.clear();
  }
}
