package io.ringcache.hadoop;

import java.io.InterruptedIOException;
import java.util.Map;

/** One server as this JVM knows it: its connections, its health, and what it will not serve. */
final class CacheServer {
  private final Endpoint endpoint;
  private final Settings settings;
  private final ConnectionPool pool;
  private final Breaker breaker = new Breaker(System::nanoTime);
  private final PathFilter filter = new PathFilter();

  /** An open file on one connection. */
  static final class Handle {
    final Connection connection;
    final Opened opened;

    Handle(Connection connection, Opened opened) {
      this.connection = connection;
      this.opened = opened;
    }
  }

  CacheServer(Endpoint endpoint, Settings settings) {
    this.endpoint = endpoint;
    this.settings = settings;
    this.pool = new ConnectionPool(endpoint, settings);
  }

  /** Unless {@code mayShare}, the handle has a connection to itself or is refused. */
  Handle open(Target target, int flags, byte[] demanded, boolean mayShare)
      throws CacheException, InterruptedIOException {
    filter.check(target);
    // A restart leaves every pooled connection dead, which says nothing of the new server.
    for (int deadConnections = 0;; deadConnections++) {
      Connection connection = lease(mayShare);
      boolean pooled = connection.markUsed();
      Handle handle = null;
      try {
        handle = new Handle(connection, connection.open(target, flags, demanded));
        return handle;
      } catch (CacheException e) {
        if (!pooled || e.reason() != Cause.DISCONNECTED
            || deadConnections == settings.maxConnections) {
          filter.learn(target, e);
          failed(e);
          throw e;
        }
      } finally {
        if (handle == null) {
          pool.release(connection);
        }
      }
    }
  }

  void close(Handle handle) {
    handle.connection.closeHandle(handle.opened.handle);
    pool.release(handle.connection);
  }

  void report(Map<Cause, Long> counts) throws CacheException, InterruptedIOException {
    Connection connection = lease(true);
    connection.markUsed();
    try {
      connection.report(counts);
    } catch (CacheException e) {
      if (e.reason() == Cause.TIMEOUT) {
        failed(e);
      }
      throw e;
    } finally {
      pool.release(connection);
    }
  }

  private Connection lease(boolean mayShare) throws CacheException, InterruptedIOException {
    String trouble = breaker.trouble();
    if (trouble != null) {
      throw new CacheException(Cause.BREAKER_OPEN, trouble);
    }
    Connection connection;
    try {
      connection = pool.lease(mayShare);
    } catch (CacheException e) {
      strike(e, true);
      throw e;
    }
    if (connection == null) {
      throw new CacheException(Cause.LIMIT_EXCEEDED, "this JVM has too many streams open");
    }
    return connection;
  }

  void readSucceeded() {
    breaker.readSucceeded();
  }

  void failed(CacheException failure) {
    if (failure.reason().blamesServer()) {
      strike(failure, failure.reason() == Cause.TIMEOUT);
    }
  }

  private void strike(CacheException failure, boolean grave) {
    if (breaker.failed(failure.getMessage(), grave)) {
      Log.LOG.warning("Reading around ringcache server " + endpoint + " until it answers: "
          + failure.getMessage());
    }
    if (failure.reason() == Cause.TIMEOUT) {
      // Or each open stream would have to wait out a timeout of its own.
      pool.closeAll();
    }
  }

  /** Called in the background, every so often. */
  void maintain() {
    filter.expire();
    pool.tidy();
    if (breaker.isProbeDue()) {
      try {
        new Connection(endpoint, settings).close();
        breaker.probeSucceeded();
        Log.LOG.info("ringcache server " + endpoint + " is back");
      } catch (CacheException | InterruptedIOException e) {
        breaker.probeFailed();
      }
    }
  }
}
