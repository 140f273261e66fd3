package io.ringcache.hadoop.internal.config;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongSupplier;
import org.apache.hadoop.conf.Configuration;

/** The {@code fs.ringcache.*} settings. */
public final class Settings {
  public static final String SERVERS = "fs.ringcache.servers";
  public static final String TIMEOUT = "fs.ringcache.timeout";
  public static final String STALL_TIMEOUT = "fs.ringcache.stall.timeout";
  public static final String AFFINITY = "fs.ringcache.affinity";
  public static final String MAX_CONNECTIONS = "fs.ringcache.max.connections";
  public static final String SERVER_USER = "fs.ringcache.server.user";

  private static final int MAX_SERVERS = 1024;
  private static final long MIN_TIMEOUT_MS = 100;
  private static final long MAX_TIMEOUT_MS = 3_600_000;

  public final List<Endpoint> servers = new ArrayList<>();
  /** How long a server may be wholly silent, pings included. */
  public final long timeoutMs;
  /** How long a server that answers pings may leave a request without progress. */
  public final long stallTimeoutMs;
  public final int maxConnections;
  public final Affinity affinity;
  public final Credentials credentials;
  /** Whether a server must be proved, by TLS or by the user that it runs as. */
  public final boolean verifiesServer;
  /** Whether opens prove themselves with a presigned request. */
  public final boolean presigns;
  /**
   * Whether to read from a cluster's other members. Not where they could not tell who this JVM
   * is, which the host's own node knows by its uid, or would get a presigned request in the clear.
   */
  public final boolean followsRing;
  /** Names or uids, besides root and this JVM's own. */
  public final List<String> serverUsers;

  /** Throws an IllegalArgumentException that names the setting at fault. */
  public Settings(Configuration conf, boolean hdfsAuthenticates) {
    this(conf, hdfsAuthenticates, false);
  }

  private Settings(Configuration conf, boolean originAuthenticates, boolean presigns) {
    if (conf.getTrimmed(SERVERS, "").startsWith("zk://")) {
      throw new IllegalArgumentException(SERVERS + ": the jar does not speak to ZooKeeper."
          + " List a few of the cluster's servers, and it learns the rest from them");
    }
    for (String server : conf.get(SERVERS, "127.0.0.1").split("[,;\\s]+")) {
      try {
        if (!server.isEmpty()) {
          servers.add(Endpoint.parse(server));
        }
      } catch (IllegalArgumentException e) {
        throw new IllegalArgumentException(SERVERS + ": " + e.getMessage(), e);
      }
    }
    if (servers.isEmpty() || servers.size() > MAX_SERVERS) {
      throw new IllegalArgumentException(SERVERS + " must list 1 to " + MAX_SERVERS + " servers");
    }
    credentials = new Credentials(conf);
    verifiesServer = originAuthenticates || credentials.hasToken();
    this.presigns = presigns;
    followsRing =
        presigns ? credentials.requiresTls() : !originAuthenticates || credentials.hasToken();
    serverUsers = Arrays.asList(conf.getTrimmedStrings(SERVER_USER, "ringcache"));
    timeoutMs = duration(conf, TIMEOUT, 3_000);
    stallTimeoutMs = duration(conf, STALL_TIMEOUT, 20_000);
    maxConnections = (int) within(conf, MAX_CONNECTIONS, () -> conf.getInt(MAX_CONNECTIONS, 128),
        1, 4096, "a number from 1 to 4096");
    String named = conf.getTrimmed(AFFINITY, "soft");
    affinity = Arrays.stream(Affinity.values()).filter(it -> it.name().equalsIgnoreCase(named))
        .findAny().orElseThrow(() -> new IllegalArgumentException(
            AFFINITY + ": '" + named + "' is not soft, local or none"));
  }

  /** A presigned request opens its object to whoever holds it, so the server must be proved. */
  public static Settings forS3(Configuration conf) {
    return new Settings(conf, true, true);
  }

  private static long duration(Configuration conf, String key, long defaultMs) {
    return within(conf, key, () -> conf.getTimeDuration(key, defaultMs, MILLISECONDS),
        MIN_TIMEOUT_MS, MAX_TIMEOUT_MS, "a whole duration from 100ms to 1h, such as 5s");
  }

  private static long within(
      Configuration conf, String key, LongSupplier parse, long min, long max, String wanted) {
    NumberFormatException unparsed = null;
    try {
      long value = parse.getAsLong();
      if (value >= min && value <= max) {
        return value;
      }
    } catch (NumberFormatException e) {
      unparsed = e;
    }
    throw new IllegalArgumentException(
        key + ": '" + conf.get(key) + "' is not " + wanted, unparsed);
  }

  /** Equal for equal settings. */
  @Override
  public String toString() {
    return affinity + " " + servers + " " + timeoutMs + " " + stallTimeoutMs + " " + maxConnections
        + " " + credentials + " " + verifiesServer + " " + presigns + " " + serverUsers;
  }
}
