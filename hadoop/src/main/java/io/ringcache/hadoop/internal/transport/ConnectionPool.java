package io.ringcache.hadoop.internal.transport;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The connections to one server. A handle lives on one connection, and uses it until it is closed.
 * Each has a connection to itself until the limit is reached; after that they share.
 */
public final class ConnectionPool {
  /** A part of what a server allows, so that one JVM that leaks streams cannot take it all. */
  public static final int MAX_USES = 8192;

  private static final long IDLE_NS = SECONDS.toNanos(60);

  private final Endpoint endpoint;
  private final Settings settings;
  /** Oldest first: those are preferred, so that the surplus of a burst goes idle. */
  private final Map<Connection, Usage> connections = new LinkedHashMap<>();
  private int connecting;

  private static final class Usage {
    private int uses = 1;
    private long releasedAtNs;
  }

  public ConnectionPool(Endpoint endpoint, Settings settings) {
    this.endpoint = endpoint;
    this.settings = settings;
  }

  /** Returns null if the pool is full. */
  public Connection acquire(boolean mayShare) throws CacheException, InterruptedIOException {
    synchronized (this) {
      connections.keySet().removeIf(Connection::isClosed);
      Map.Entry<Connection, Usage> least = null;
      int uses = 0;
      for (Map.Entry<Connection, Usage> entry : connections.entrySet()) {
        uses += entry.getValue().uses;
        if (least == null || entry.getValue().uses < least.getValue().uses) {
          least = entry;
        }
      }
      if (uses >= MAX_USES) {
        return null;
      }
      boolean full = connections.size() + connecting >= settings.maxConnections;
      if (least != null && (least.getValue().uses == 0 || full && mayShare)) {
        least.getValue().uses++;
        return least.getKey();
      }
      if (full) {
        return null;
      }
      connecting++;
    }
    return connect();
  }

  private Connection connect() throws CacheException, InterruptedIOException {
    Connection connection = null;
    try {
      connection = new Connection(endpoint, settings);
      return connection;
    } finally {
      synchronized (this) {
        connecting--;
        if (connection != null) {
          connections.put(connection, new Usage());
        }
      }
    }
  }

  public synchronized void release(Connection connection) {
    Usage usage = connections.get(connection);
    if (usage != null) {
      usage.uses--;
      usage.releasedAtNs = System.nanoTime();
    }
  }

  public void maintain() {
    List<Connection> live;
    synchronized (this) {
      connections.forEach((connection, usage) -> {
        if (usage.uses == 0 && System.nanoTime() - usage.releasedAtNs > IDLE_NS) {
          connection.close();
        }
      });
      connections.keySet().removeIf(Connection::isClosed);
      live = new ArrayList<>(connections.keySet());
    }
    live.forEach(Connection::drain);
  }

  public synchronized void closeAll() {
    connections.keySet().forEach(Connection::close);
    connections.clear();
  }
}
