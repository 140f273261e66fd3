package io.ringcache.hadoop.internal.hdfs;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.ipc.Client;

/**
 * What this JVM may have changed in HDFS, so that a server does not answer for it from memory.
 *
 * <p>Calls through the jar are tracked by path. Other clients (a plain FileContext, a plain
 * DistributedFileSystem, a DFSClient) offer no hook, but every Hadoop RPC draws its id from one
 * counter. An id that no tracked call accounts for is taken as a change to any path.
 */
public final class OwnWrites {
  public static final WrittenPaths PATHS = new WrittenPaths();

  private static final AtomicLong STARTED = new AtomicLong();
  private static final AtomicLong FINISHED = new AtomicLong();
  /** By thread: an id is drawn when a call starts, and only its own thread knows it has ended. */
  private static final ThreadLocal<Observation> LAST_SEEN =
      ThreadLocal.withInitial(Observation::new);
  private static final long UNCERTAIN = -1;

  private static int lastCallId = -1;
  private static long calls;
  private static long untrackedCalls;

  private static final class Observation {
    private long count;
    private long sinceNs;
  }

  private OwnWrites() {
  }

  static void trackedCallStarts() {
    STARTED.incrementAndGet();
  }

  /** A call that was not answered may have drawn no id, so it must not account for one. */
  static void trackedCallEnds(boolean answered) {
    if (answered) {
      FINISHED.incrementAndGet();
    } else {
      STARTED.decrementAndGet();
    }
  }

  public static boolean mayHaveChanged(String path, long withinMs) {
    if (withinMs == 0) {
      return false;
    }
    if (PATHS.covers(path)) {
      return true;
    }
    long count = countUntrackedCalls();
    if (count == UNCERTAIN) {
      return true;
    }
    count += countWebHdfsWrites();
    Observation seen = LAST_SEEN.get();
    if (seen.count != count) {
      seen.count = count;
      seen.sinceNs = System.nanoTime();
    }
    return count != 0 && NANOSECONDS.toMillis(System.nanoTime() - seen.sinceNs) <= withinMs;
  }

  /** Uncertain while a tracked call, which may not have drawn its id yet, could hide one. */
  private static synchronized long countUntrackedCalls() {
    long finished = FINISHED.get();
    int callId = Client.nextCallId();
    long started = STARTED.get();
    calls += callId - lastCallId - 1 & Integer.MAX_VALUE;
    lastCallId = callId;
    untrackedCalls = Math.max(untrackedCalls, calls - started);
    return calls - finished > untrackedCalls ? UNCERTAIN : untrackedCalls;
  }

  /** WebHDFS makes no RPC, but counts what it writes. Another scheme may be null. */
  @SuppressWarnings("deprecation") // Its replacement is not in Hadoop 2.7.
  private static long countWebHdfsWrites() {
    return Stream.concat(FileSystem.getAllStatistics().stream(),
            FileContext.getAllStatistics().values().stream())
        .filter(statistics -> String.valueOf(statistics.getScheme()).endsWith("webhdfs"))
        .mapToLong(statistics -> statistics.getWriteOps() + statistics.getBytesWritten()).sum();
  }
}
