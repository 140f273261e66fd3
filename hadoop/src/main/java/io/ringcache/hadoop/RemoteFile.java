package io.ringcache.hadoop;

import java.io.InterruptedIOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One version of a file, open on one server. Threads that read it at the same time each get a
 * lane: a handle on a connection of its own, kept until the file is closed.
 */
final class RemoteFile {
  private static final int MAX_LANES = 16;

  final CacheServer server;
  final Opened opened;
  private final Target target;
  private final OpenChecks checks;
  private final List<Lane> lanes = new CopyOnWriteArrayList<>();
  /** Attempts count too, so that a file that cannot have more lanes soon stops asking. */
  private final AtomicInteger lanesLeft = new AtomicInteger(MAX_LANES - 1);
  private boolean closed;

  private static final class Lane {
    private final CacheServer.Handle handle;
    private final AtomicInteger readers;

    Lane(CacheServer.Handle handle, int readers) {
      this.handle = handle;
      this.readers = new AtomicInteger(readers);
    }

    Call start(Transfer transfer) throws CacheException, InterruptedIOException {
      return handle.connection.startRead(handle.opened.handle, transfer);
    }
  }

  RemoteFile(CacheServer server, Target target, OpenChecks checks, CacheServer.Handle first) {
    this.server = server;
    this.target = target;
    this.checks = checks;
    this.opened = first.opened;
    lanes.add(new Lane(first, 0));
  }

  boolean isInCluster() {
    return lanes.get(0).handle.connection.isInCluster();
  }

  void read(Transfer transfer) throws CacheException, InterruptedIOException {
    Lane lane = enterLane();
    try {
      finish(lane.start(transfer));
    } finally {
      lane.readers.decrementAndGet();
    }
  }

  /** Sends a read without waiting for it. */
  Call start(Transfer transfer) throws CacheException, InterruptedIOException {
    return quietestLane().start(transfer);
  }

  void finish(Call call) throws CacheException, InterruptedIOException {
    call.connection.finish(call);
    server.readSucceeded();
  }

  private Lane enterLane() throws CacheException, InterruptedIOException {
    Lane lane = quietestLane();
    for (; lane.readers.get() == 0; lane = quietestLane()) {
      if (lane.readers.compareAndSet(0, 1)) {
        return lane;
      }
    }
    Lane added = lanesLeft.get() > 0 && lanesLeft.getAndDecrement() > 0 ? addLane() : null;
    if (added != null) {
      return added;
    }
    lane.readers.incrementAndGet();
    return lane;
  }

  private Lane quietestLane() throws CacheException {
    Lane quietest = null;
    for (Lane lane : lanes) {
      if (!lane.handle.connection.isClosed()
          && (quietest == null || lane.readers.get() < quietest.readers.get())) {
        quietest = lane;
      }
    }
    if (quietest == null) {
      throw new CacheException(Cause.DISCONNECTED, "the connection is closed");
    }
    return quietest;
  }

  /** Returns null on failure: the file may have been renamed, and the old lanes still work. */
  private Lane addLane() throws InterruptedIOException {
    CacheServer.Handle handle;
    try {
      handle = server.open(target, checks, opened.version, false);
    } catch (CacheException e) {
      return null;
    }
    synchronized (this) {
      if (!closed) {
        Lane lane = new Lane(handle, 1);
        lanes.add(lane);
        return lane;
      }
    }
    server.close(handle);
    return null;
  }

  synchronized void close() {
    closed = true;
    lanes.forEach(lane -> server.close(lane.handle));
    lanes.clear();
  }
}
