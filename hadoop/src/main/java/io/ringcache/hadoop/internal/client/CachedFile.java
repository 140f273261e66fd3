package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.common.StreamCounters;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Transfer;
import io.ringcache.hadoop.internal.transport.Call;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * One version of a file, on whichever servers will serve it. When a connection is lost it opens
 * that version again, and in a cluster it goes on to the stripe's replicas. When that fails too it
 * gives up for good, and its reads return false.
 */
public final class CachedFile {
  public final Target target;
  public final Opened opened;
  public final StreamCounters counters = new StreamCounters();
  private final CacheClient client;
  private final OpenChecks checks;
  private final Map<CacheServer, RemoteFile> remotes = new ConcurrentHashMap<>();
  /** Members that have failed this file, although they may look healthy. */
  private final Set<CacheServer> excluded = ConcurrentHashMap.newKeySet();
  /** The newest of the remotes; null after it has failed. */
  private volatile RemoteFile latest;
  /** False once given up or closed. */
  private volatile boolean served = true;
  /** Null until it is given up. */
  private volatile MissCounter missed;
  /** The failure that the next open recovers from, if any. */
  private CacheException lastFailure;

  /** A read that has been sent, and the server that it went to. */
  public static final class Prefetch {
    private final RemoteFile from;
    private final Call call;

    private Prefetch(RemoteFile from, Call call) {
      this.from = from;
      this.call = call;
    }
  }

  /** The parts of a read that lie in one stripe. */
  private static final class StripeRanges {
    private final List<Long> offsets = new ArrayList<>();
    private final List<ByteBuffer> buffers = new ArrayList<>();
  }

  public CachedFile(CacheClient client, Target target, OpenChecks checks)
      throws CacheException, InterruptedIOException {
    this.client = client;
    this.target = target;
    this.checks = checks;
    latest = client.open(client.candidates(target, 0), target, checks, null);
    remotes.put(latest.server, latest);
    opened = latest.opened;
  }

  public boolean isServed() {
    return served;
  }

  /** The most that one prefetch from this offset may ask for. */
  public long restOfStripe(long offset) {
    Ring ring = client.ring();
    long restOfFile = opened.length - offset;
    return ring == null ? restOfFile : Math.min(restOfFile, ring.restOfStripe(offset));
  }

  public boolean read(long offset, ByteBuffer into) throws InterruptedIOException {
    return read(new long[] {offset}, new ByteBuffer[] {into});
  }

  /** Fills the buffers, with a request a stripe, without moving their positions. Thread-safe. */
  public boolean read(long[] offsets, ByteBuffer[] buffers) throws InterruptedIOException {
    Ring ring = client.ring();
    if (ring == null) {
      return readStripe(offsets, buffers, 1);
    }
    for (StripeRanges ranges : splitByStripe(ring, offsets, buffers).values()) {
      long[] starts = ranges.offsets.stream().mapToLong(Long::longValue).toArray();
      if (!readStripe(starts, ranges.buffers.toArray(new ByteBuffer[0]), ring.replicas)) {
        return false;
      }
    }
    return true;
  }

  private static Map<Long, StripeRanges> splitByStripe(
      Ring ring, long[] offsets, ByteBuffer[] buffers) {
    Map<Long, StripeRanges> stripes = new TreeMap<>();
    for (int range = 0; range < offsets.length; range++) {
      ByteBuffer rest = buffers[range].duplicate();
      for (long at = offsets[range]; rest.hasRemaining(); at += ring.restOfStripe(at)) {
        ByteBuffer part = rest.duplicate();
        part.limit(part.position() + (int) Math.min(rest.remaining(), ring.restOfStripe(at)));
        rest.position(part.limit());
        StripeRanges ranges =
            stripes.computeIfAbsent(at / ring.stripeBytes, stripe -> new StripeRanges());
        ranges.offsets.add(at);
        ranges.buffers.add(part);
      }
    }
    return stripes;
  }

  private boolean readStripe(long[] offsets, ByteBuffer[] buffers, int retries)
      throws InterruptedIOException {
    long offset = offsets.length == 0 ? 0 : offsets[0];
    int failures = 0;
    for (RemoteFile from = remoteFor(offset); from != null; from = remoteFor(offset)) {
      try {
        from.read(newTransfer(offsets, buffers));
        return true;
      } catch (CacheException e) {
        failures += recover(from, e, failures == 0, failures < retries) ? 1 : 0;
      }
    }
    return false;
  }

  /** Returns null if the read could not be sent. It must lie in one stripe. */
  public Prefetch prefetch(long offset, ByteBuffer into) throws InterruptedIOException {
    RemoteFile from = remoteFor(offset);
    if (from == null) {
      return null;
    }
    try {
      Transfer transfer = newTransfer(new long[] {offset}, new ByteBuffer[] {into});
      return new Prefetch(from, from.start(transfer));
    } catch (CacheException e) {
      recover(from, e, true, true);
      return null;
    }
  }

  /** Waits for the read, and says whether it filled its buffer. */
  public boolean finish(Prefetch prefetch) throws InterruptedIOException {
    try {
      prefetch.from.finish(prefetch.call);
      return true;
    } catch (CacheException e) {
      recover(prefetch.from, e, true, true);
      return false;
    }
  }

  private Transfer newTransfer(long[] offsets, ByteBuffer[] buffers) {
    counters.requests.incrementAndGet();
    return new Transfer(offsets, buffers, counters);
  }

  /** Null once given up. Without a ring, a file stays with the server that it has. */
  private RemoteFile remoteFor(long offset) throws InterruptedIOException {
    RemoteFile kept = latest;
    if (!served || kept != null && client.ring() == null) {
      return kept;
    }
    List<CacheServer> candidates = new ArrayList<>(client.candidates(target, offset));
    candidates.removeAll(excluded);
    kept = candidates.isEmpty() ? null : remotes.get(candidates.get(0));
    return kept == null ? openOnOneOf(candidates) : kept;
  }

  private synchronized RemoteFile openOnOneOf(List<CacheServer> candidates)
      throws InterruptedIOException {
    List<CacheServer> unopened = new ArrayList<>();
    RemoteFile next = null;
    for (int index = 0; next == null && index < candidates.size(); index++) {
      next = remotes.get(candidates.get(index));
      if (next == null) {
        unopened.add(candidates.get(index));
      }
    }
    if (!served) {
      return null;
    }
    try {
      latest = client.open(unopened, target, checks, opened.version);
      remotes.put(latest.server, latest);
      next = latest;
    } catch (CacheException e) {
      // The path may have moved on, while a handle from before still reaches the version.
      next = next == null && e.reason().isAboutFile() ? latest : next;
      if (next == null) {
        giveUp(lastFailure == null ? e : lastFailure);
      }
    }
    if (next != null && lastFailure != null) {
      counters.reconnects.incrementAndGet();
      lastFailure = null;
    }
    return next;
  }

  /** Returns false if another thread has already dealt with this failure. */
  private synchronized boolean recover(
      RemoteFile failed, CacheException why, boolean isFirst, boolean mayRetry) {
    if (!remotes.remove(failed.server, failed)) {
      return false;
    }
    latest = latest == failed ? null : latest;
    failed.close();
    boolean lost = why.reason() == Cause.DISCONNECTED;
    boolean hasReplicas = client.ring() != null && !why.reason().isAboutFile();
    // One lost connection is no fault: servers cut off idle readers, and interrupts close sockets.
    if (!lost || !isFirst) {
      failed.server.failed(why);
      if (hasReplicas && failed.server.isHealthy()) {
        excluded.add(failed.server);
      }
    }
    lastFailure = why;
    if (!mayRetry || !(hasReplicas || lost || why.reason() == Cause.TIMEOUT)) {
      giveUp(why);
    }
    return true;
  }

  private void giveUp(CacheException why) {
    counters.fallbacks.incrementAndGet();
    client.fallbacks.count(why.reason());
    missed = client.missCounter(target, why.reason());
    Log.LOG.info("Reading the rest of " + target.uri() + " without ringcache: " + why.getMessage());
    close();
  }

  /** For bytes that the job's own client has read in its place. */
  public void countFallback(int bytes) {
    counters.bytesRead.addAndGet(bytes);
    counters.fallbackBytes.addAndGet(bytes);
    if (missed != null) {
      missed.add(bytes);
    }
  }

  public synchronized void close() {
    if (missed != null) {
      missed.flush();
    }
    latest = null;
    served = false;
    remotes.values().forEach(RemoteFile::close);
    remotes.clear();
  }
}
