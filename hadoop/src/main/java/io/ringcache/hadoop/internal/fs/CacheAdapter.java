package io.ringcache.hadoop.internal.fs;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.RingLocations;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.DirectOpen;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Affinity;
import io.ringcache.hadoop.internal.config.KeepSetting;
import io.ringcache.hadoop.internal.protocol.BypassReport;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.stream.RangeLog;
import java.io.IOException;
import java.net.URI;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.security.UserGroupInformation;

/** One file system's use of the cache: who it reads as, and through which servers. */
public abstract class CacheAdapter {
  /** HDFS's own limit, which keeps an Open well within a frame. */
  private static final int MAX_PATH_CHARS = 8000;

  final String origin;
  final FileSystem.Statistics statistics;
  /** A file system acts for whoever made it, whichever thread uses it later. */
  final UserGroupInformation ugi = UserGroupInformation.getCurrentUser();
  final KeepSetting keep;
  volatile CacheClient client;

  CacheAdapter(String origin, Configuration conf, FileSystem.Statistics statistics)
      throws IOException {
    this.origin = origin;
    this.statistics = statistics;
    keep = new KeepSetting(conf);
  }

  /** For when none can be made: the settings are wrong, or this Hadoop or Java is unknown. */
  public static void logUnusable(URI uri, Throwable why) {
    Log.LOG.severe("Reading " + uri + " without ringcache"
        + (why instanceof IllegalArgumentException ? ". " + why.getMessage()
            : ": it does not support this version of Hadoop or Java. " + why));
  }

  /** Has the job's own stream tell {@code log} what is read. */
  abstract FSDataInputStream logging(FSDataInputStream direct, RangeLog log) throws IOException;

  /** Zero if it is not known. */
  abstract long lengthOf(FSDataInputStream direct) throws IOException;

  static void checkPath(String path) throws CacheException {
    if (!isValid(path)) {
      throw new CacheException(Cause.INVALID_PATH, "the path is too long, or empty");
    }
  }

  private static boolean isValid(String path) {
    return path.length() <= MAX_PATH_CHARS && path.startsWith("/");
  }

  /** Opens a file that the cache has not served, and sees that the servers hear of it. */
  final FSDataInputStream bypass(Target target, CacheException why, DirectOpen direct)
      throws IOException {
    client.fallbacks.count(why.reason());
    Log.LOG.fine(() -> "Reading " + target.uri() + " without ringcache: " + why.getMessage());
    FSDataInputStream opened = direct.run();
    if (!isValid(target.path)) {
      return opened;
    }
    warnIfLasting(target, why);
    Consumer<BypassReport> shadow =
        why.reason() == Cause.NOT_CACHED ? client.bypassReporter(target) : null;
    long length = shadow == null ? 0 : lengthOf(opened);
    return logging(opened, new RangeLog(client.missCounter(target, why.reason()), ranges -> {
      if (length > 0) {
        shadow.accept(new BypassReport(target, length, ranges));
      }
    }));
  }

  /** Of a file that the job can read, for causes that will stay until someone acts. */
  private void warnIfLasting(Target target, CacheException why) {
    String problem;
    switch (why.reason()) {
      case UNKNOWN_ORIGIN:
        problem = "it is outside every --origin of the server (" + why.getMessage() + ")";
        break;
      case PERMISSION_DENIED:
      case UNKNOWN_USER:
      case UNSUPPORTED:
      case WRONG_CLUSTER:
        problem = why.getMessage();
        break;
      default:
        return;
    }
    Log.warnOnce(origin + why.reason(), "Reading " + target.uri() + " without ringcache: " + problem
        + ". This is said once for " + origin + "; `ringcache why PATH` has the rest.");
  }

  /** Where a scheduler should place the readers of these blocks. */
  public final BlockLocation[] locate(String path, BlockLocation[] blocks) throws IOException {
    try {
      Target target = target(path);
      return client.settings.affinity == Affinity.SOFT
          ? RingLocations.of(client.cluster, target, blocks) : blocks;
    } catch (CacheException e) {
      return blocks;
    }
  }

  /** Throws if the cache is of no use to this caller. */
  abstract Target target(String path) throws CacheException;

  /** Reports now, since a shell command ends before the background report is due. */
  public void close() {
    client.reportFallbacks();
  }
}
