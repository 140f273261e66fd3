package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.BackgroundTasks;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.BypassReport;
import io.ringcache.hadoop.internal.protocol.Load;
import io.ringcache.hadoop.internal.protocol.Miss;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Prefixes;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Transfer;
import io.ringcache.hadoop.internal.protocol.Wire;
import io.ringcache.hadoop.internal.transport.Call;
import io.ringcache.hadoop.internal.transport.Connection;
import io.ringcache.hadoop.internal.transport.ConnectionPool;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;

/** One server as this JVM knows it: its connections, its health, and what it will not serve. */
final class CacheServer {
  /** Past this, reports are dropped: they only feed estimates. */
  private static final int MAX_UNREPORTED = 8192;

  private final Endpoint endpoint;
  /** The id that a member of a cluster must have; null for a configured server. */
  private final String nodeId;
  private final Settings settings;
  private final ConnectionPool pool;
  private final CircuitBreaker breaker = new CircuitBreaker(System::nanoTime);
  private final NegativeCache refusals = new NegativeCache();
  private final RuleCache rules = new RuleCache();
  private final Queue<BypassReport> unreported = new LinkedBlockingQueue<>(MAX_UNREPORTED);
  private final Future<?> maintenance;
  private volatile boolean wasReadRecently;
  private volatile Load load;
  private volatile boolean retired;

  /** A request that concerns no open file. */
  private interface Request<T> {
    T run(Connection connection) throws CacheException, InterruptedIOException;
  }

  /** An open file on one connection. */
  static final class Handle {
    final Connection connection;
    final Opened opened;
    /** Threads that are waiting for a read on it. */
    final AtomicInteger readers = new AtomicInteger();

    Handle(Connection connection, Opened opened) {
      this.connection = connection;
      this.opened = opened;
    }

    Call startRead(Transfer transfer) throws CacheException, InterruptedIOException {
      return connection.startRead(opened.handle, transfer);
    }
  }

  CacheServer(Endpoint endpoint, String nodeId, Settings settings) {
    this.endpoint = endpoint;
    this.nodeId = nodeId;
    this.settings = settings;
    this.pool = new ConnectionPool(endpoint, settings);
    this.maintenance = BackgroundTasks.repeat(this::maintain);
  }

  /** It has left the ring. Streams that are reading from it go on elsewhere. */
  void retire() {
    retired = true;
    maintenance.cancel(false);
    pool.closeAll();
  }

  boolean isHealthy() {
    return breaker.openReason() == null;
  }

  /** Null unless it is a member of a cluster that is being read from. */
  Load load() {
    return load;
  }

  /** Null if it stands alone. {@code known} may be null. */
  Ring ring(Ring known) throws CacheException, InterruptedIOException {
    return run(connection -> connection.ring(known));
  }

  /** By its rules, which are fetched now if need be. */
  boolean caches(Target target) {
    Prefixes prefixes = rules.get(target, this::prefixes);
    return prefixes != null && prefixes.allows(target.path);
  }

  private Prefixes prefixes(String fileSystem, long knownTag)
      throws CacheException, InterruptedIOException {
    return run(connection -> connection.prefixes(fileSystem, knownTag));
  }

  /** Unless {@code mayShare}, the handle has a connection to itself or is refused. */
  Handle open(Target target, OpenChecks checks, byte[] requiredVersion, boolean mayShare)
      throws CacheException, InterruptedIOException {
    refusals.check(target);
    if (rules.denies(target)) {
      throw new CacheException(Cause.NOT_CACHED, "the server's rules do not cache it");
    }
    try {
      return openOnLiveConnection(target, checks, requiredVersion, mayShare);
    } catch (CacheException e) {
      if (e.reason() == Cause.NOT_CACHED) {
        rules.get(target, this::prefixes);
      }
      throw e;
    }
  }

  /** A restart leaves every pooled connection dead, which says nothing of the new server. */
  private Handle openOnLiveConnection(Target target, OpenChecks checks, byte[] requiredVersion,
      boolean mayShare) throws CacheException, InterruptedIOException {
    for (int deadConnections = 0;; deadConnections++) {
      Connection connection = acquire(mayShare);
      boolean pooled = connection.markUsed();
      Handle handle = null;
      try {
        handle = new Handle(connection, openOn(connection, target, checks, requiredVersion));
        return handle;
      } catch (CacheException e) {
        if (!pooled || e.reason() != Cause.DISCONNECTED
            || deadConnections == settings.maxConnections) {
          refusals.learn(target, e);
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

  private static Opened openOn(Connection connection, Target target, OpenChecks checks,
      byte[] requiredVersion) throws CacheException, InterruptedIOException {
    boolean fresh =
        requiredVersion == null && checks.mayHaveChanged(connection.welcome.maxStalenessMs);
    int flags = Wire.OPEN_ONLY_IF_CACHED | Wire.OPEN_LOCATIONS | (fresh ? Wire.OPEN_FRESH : 0)
        | (checks.keeps() ? Wire.OPEN_KEEP : 0);
    Opened opened = connection.open(target, flags, requiredVersion, checks.presign());
    boolean verified = false;
    try {
      checks.verify(connection.welcome, opened);
      verified = true;
      return opened;
    } finally {
      if (!verified) {
        connection.closeHandle(opened.handle);
      }
    }
  }

  void close(Handle handle) {
    handle.connection.closeHandle(handle.opened.handle);
    pool.release(handle.connection);
  }

  void report(Map<Cause, Long> counts) throws CacheException, InterruptedIOException {
    run(connection -> {
      connection.report(counts);
      return null;
    });
  }

  void report(List<Miss> misses) throws CacheException, InterruptedIOException {
    run(connection -> {
      connection.missed(misses);
      return null;
    });
  }

  boolean wantsBypassed(Target target) {
    return rules.wantsBypassed(target);
  }

  void noteBypassed(BypassReport read) {
    unreported.offer(read);
  }

  /** Sends what has gathered, in as few requests as will hold it. */
  synchronized void reportBypassed() {
    for (int left = unreported.size(); left > 0;) {
      List<BypassReport> batch = new ArrayList<>();
      // No single report comes near half a request.
      for (int bytes = 0; left > 0 && bytes < Wire.MAX_REQUEST_BYTES / 2; left--) {
        batch.add(unreported.remove());
        bytes += batch.get(batch.size() - 1).wireBytes();
      }
      try {
        run(connection -> {
          connection.bypassed(batch);
          return null;
        });
      } catch (CacheException | InterruptedIOException e) {
        Log.LOG.finest(() -> "Bypassed reads not reported: " + e.getMessage());
        return;
      }
    }
  }

  private <T> T run(Request<T> request) throws CacheException, InterruptedIOException {
    Connection connection = acquire(true);
    connection.markUsed();
    try {
      return request.run(connection);
    } catch (CacheException e) {
      if (e.reason() == Cause.TIMEOUT) {
        failed(e);
      }
      throw e;
    } finally {
      pool.release(connection);
    }
  }

  private Connection acquire(boolean mayShare) throws CacheException, InterruptedIOException {
    String openReason = retired ? "it has left the ring" : breaker.openReason();
    if (openReason != null) {
      throw new CacheException(Cause.BREAKER_OPEN, openReason);
    }
    Connection connection;
    try {
      connection = pool.acquire(mayShare);
      if (connection != null && nodeId != null && !nodeId.equals(connection.welcome.nodeId)) {
        connection.close();
        throw new CacheException(Cause.UNREACHABLE, "it is no longer node " + nodeId);
      }
    } catch (CacheException e) {
      recordFailure(e, true);
      throw e;
    }
    if (connection == null) {
      throw new CacheException(Cause.LIMIT_EXCEEDED, "this JVM has too many streams open");
    }
    return connection;
  }

  void readSucceeded() {
    breaker.readSucceeded();
    if (!wasReadRecently) {
      wasReadRecently = true;
    }
  }

  void failed(CacheException failure) {
    if (failure.reason().isServerFault()) {
      recordFailure(failure, failure.reason() == Cause.TIMEOUT);
    }
  }

  private void recordFailure(CacheException failure, boolean isFatal) {
    if (breaker.failed(failure.getMessage(), isFatal)) {
      Log.LOG.warning("Reading around ringcache server " + endpoint + " until it answers: "
          + failure.getMessage());
    }
    if (failure.reason() == Cause.TIMEOUT) {
      // Or each open stream would have to wait out a timeout of its own.
      pool.closeAll();
    }
  }

  /** Called in the background, every so often. */
  private void maintain() {
    refusals.expire();
    pool.maintain();
    rules.refresh(this::prefixes);
    load = nodeId != null && wasReadRecently ? fetchLoad() : null;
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

  private Load fetchLoad() {
    wasReadRecently = false;
    try {
      return run(Connection::load);
    } catch (CacheException | InterruptedIOException e) {
      return null;
    }
  }
}
