package io.ringcache.hadoop.internal.transport;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.BypassReport;
import io.ringcache.hadoop.internal.protocol.ClusterWire;
import io.ringcache.hadoop.internal.protocol.Load;
import io.ringcache.hadoop.internal.protocol.Miss;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.Prefixes;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.protocol.SharingWire;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Transfer;
import io.ringcache.hadoop.internal.protocol.Welcome;
import io.ringcache.hadoop.internal.protocol.Wire;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongFunction;

/**
 * Requests and replies on one socket. There is no reader thread: whoever waits for a reply holds
 * the lock, reads the socket, and files every frame under the call that it answers.
 *
 * <p>Whatever ends a wait early closes the connection. So no late frame can land in a buffer that
 * its owner has taken back.
 */
public final class Connection {
  private static final String CLIENT =
      "ringcache-hadoop/" + Connection.class.getPackage().getImplementationVersion();
  private static final long FEATURES =
      Wire.FEATURE_RULES | Wire.FEATURE_LEASES | Wire.FEATURE_CANCEL | SharingWire.FEATURE
          | ClusterWire.FEATURE | Wire.FEATURE_MISSED;

  public final Welcome welcome;
  private final ReentrantLock lock = new ReentrantLock();
  private final TimedSocket socket;
  private final ReceiveBuffer input;
  private final SharedMemory shared;
  private final long stallTimeoutMs;
  private final Map<Long, Call> calls = new HashMap<>();
  private final Queue<Long> handlesToClose = new ConcurrentLinkedQueue<>();
  private long lastId;
  private long receivedBytes;
  private volatile boolean closed;
  private volatile boolean used;

  public Connection(Endpoint endpoint, Settings settings)
      throws CacheException, InterruptedIOException {
    byte[] token = settings.credentials.token();
    socket = new TimedSocket(endpoint, settings);
    shared = new SharedMemory(socket);
    stallTimeoutMs = settings.stallTimeoutMs;
    long features = FEATURES | (settings.presigns ? Wire.FEATURE_PRESIGNED : 0);
    boolean connected = false;
    try {
      input = new ReceiveBuffer(socket);
      welcome = Wire.welcome(
          finish(start(id -> Wire.hello(id, CLIENT, features, token), Wire.WELCOME, null)));
      if ((welcome.features & SharingWire.FEATURE) != 0) {
        shared.allow();
      }
      connected = true;
    } finally {
      if (!connected) {
        close();
      }
    }
  }

  public Opened open(Target target, int flags, byte[] requiredVersion, String presigned)
      throws CacheException, InterruptedIOException {
    // A server that ignored the request would judge the open by its own rights.
    if (!presigned.isEmpty() && (welcome.features & Wire.FEATURE_PRESIGNED) == 0) {
      throw new CacheException(Cause.UNKNOWN_ORIGIN, "it has no s3:// origin, or is too old");
    }
    return Wire.opened(finish(
        start(id -> Wire.open(id, target, flags, requiredVersion, presigned), Wire.OPENED, null)));
  }

  /** Does nothing with a server that is too old to want them. */
  public void missed(List<Miss> misses) throws CacheException, InterruptedIOException {
    if ((welcome.features & Wire.FEATURE_MISSED) != 0) {
      finish(start(id -> Wire.missed(id, misses), Wire.DONE, null));
    }
  }

  public void report(Map<Cause, Long> counts) throws CacheException, InterruptedIOException {
    finish(start(id -> Wire.report(id, counts), Wire.DONE, null));
  }

  public Prefixes prefixes(String fileSystem, long knownTag)
      throws CacheException, InterruptedIOException {
    requireRules();
    Call call = start(id -> Wire.getPrefixes(id, fileSystem, knownTag), Wire.PREFIXES, null);
    return Wire.prefixes(finish(call));
  }

  public void bypassed(List<BypassReport> reads) throws CacheException, InterruptedIOException {
    requireRules();
    finish(start(id -> Wire.bypassed(id, reads), Wire.DONE, null));
  }

  /** Sets shared memory up if it can be, and says which way file bytes then come. */
  public String describePath() throws CacheException, InterruptedIOException {
    acquire();
    boolean intact = false;
    try {
      for (shared.ask(); shared.awaitsReply();) {
        receiveFrame();
      }
      intact = true;
      return shared.toString();
    } finally {
      release(intact);
    }
  }

  public boolean isInCluster() {
    return (welcome.features & ClusterWire.FEATURE) != 0;
  }

  /** Null if the server stands alone. {@code known} may be null. */
  public Ring ring(Ring known) throws CacheException, InterruptedIOException {
    long tag = known == null ? 0 : known.tag;
    return !isInCluster() ? null : ClusterWire.ring(
        finish(start(id -> ClusterWire.getRing(id, tag), ClusterWire.RING, null)), known);
  }

  public Load load() throws CacheException, InterruptedIOException {
    return ClusterWire.load(finish(start(ClusterWire::getLoad, ClusterWire.LOAD, null)));
  }

  private void requireRules() throws CacheException {
    if ((welcome.features & Wire.FEATURE_RULES) == 0) {
      throw new CacheException(Cause.UNSUPPORTED, "the server has no rules");
    }
  }

  /** The caller may walk away from the call, but must then leave its buffers alone for good. */
  public Call startRead(long handle, Transfer transfer)
      throws CacheException, InterruptedIOException {
    return start(id -> {
      calls.get(id).handle = handle;
      return Wire.read(id, handle, transfer);
    }, Wire.DONE, transfer);
  }

  private Call start(LongFunction<ByteBuffer> request, int replyKind, Transfer transfer)
      throws CacheException, InterruptedIOException {
    acquire();
    boolean intact = false;
    try {
      Call call = new Call(this, ++lastId, replyKind, transfer);
      calls.put(call.id, call);
      sendCloses();
      ByteBuffer frame = request.apply(call.id);
      // In the same write, it costs nothing.
      ByteBuffer before = shared.acknowledgement(1);
      if (before != null) {
        frame = ByteBuffer.allocate(before.remaining() + frame.remaining()).put(before).put(frame);
        frame.flip();
      }
      socket.write(frame);
      intact = true;
      return call;
    } finally {
      release(intact);
    }
  }

  /** Waits for the call to end, and returns the body of its reply. */
  public ByteBuffer finish(Call call) throws CacheException, InterruptedIOException {
    boolean intact = false;
    lock.lock();
    try {
      receiveUntilEnd(call);
      intact = true;
    } finally {
      release(intact);
    }
    if (call.failure != null) {
      throw call.failure;
    }
    return call.reply;
  }

  private void receiveUntilEnd(Call call) throws CacheException, InterruptedIOException {
    long progress = call.progress();
    long progressAtNs = System.nanoTime();
    while (!call.hasEnded()) {
      if (closed) {
        throw new CacheException(Cause.DISCONNECTED, "the connection is closed");
      }
      if (call.progress() != progress) {
        progress = call.progress();
        progressAtNs = System.nanoTime();
      } else if (NANOSECONDS.toMillis(System.nanoTime() - progressAtNs) > stallTimeoutMs) {
        throw new CacheException(Cause.STALLED,
            "the server is up, but made no progress in " + stallTimeoutMs + " ms");
      }
      receiveFrame();
    }
  }

  private void receiveFrame() throws CacheException, InterruptedIOException {
    if (!input.hasBuffered()) {
      acknowledge(SharingWire.ACKNOWLEDGE_BYTES);
    }
    ByteBuffer header = input.fields(Wire.HEADER_BYTES);
    int bodyBytes = header.getInt();
    int kind = Short.toUnsignedInt(header.getShort());
    header.getShort();
    long id = header.getLong();
    if (bodyBytes < 0 || bodyBytes > Wire.MAX_REPLY_BYTES) {
      throw new CacheException(Cause.PROTOCOL,
          "the reply is not in ringcache's protocol; is this the server's --listen port?");
    }
    if (kind == Wire.DATA) {
      receiveData(calls.get(id), bodyBytes - Wire.DATA_PREFIX_BYTES);
      return;
    }
    ByteBuffer body = ByteBuffer.allocate(bodyBytes).order(ByteOrder.LITTLE_ENDIAN);
    input.fill(body);
    body.flip();
    if (id == 0 && kind == Wire.FAILURE) {
      throw Wire.failure(body);
    }
    if (kind == SharingWire.PLACED) {
      receivePlaced(calls.get(id), body);
    } else if (id == SharedMemory.REQUEST_ID) {
      shared.takeReply(kind, body);
    } else if (id != TimedSocket.UNAWAITED_ID) {
      end(calls.remove(id), kind, body);
    }
  }

  private void receiveData(Call call, int length) throws CacheException, InterruptedIOException {
    if (call == null || call.transfer == null || length < 0) {
      throw new CacheException(Cause.PROTOCOL, "the server sent Data that answers no Read");
    }
    ByteBuffer prefix = input.fields(Wire.DATA_PREFIX_BYTES);
    int range = prefix.getInt();
    long offset = prefix.getLong();
    int crc = prefix.getInt();
    int source = prefix.get();
    if (input.fill(call.transfer.spaceFor(range, offset, length)) != crc) {
      throw new CacheException(Cause.CHECKSUM, "bytes at offset " + offset + " arrived damaged");
    }
    call.transfer.arrived(offset, length, source);
    receivedBytes += length;
    if (length >= Wire.MIN_LEASE_BYTES && (welcome.features & Wire.FEATURE_LEASES) != 0) {
      socket.write(Wire.received(TimedSocket.UNAWAITED_ID, receivedBytes));
    }
    if (length >= SharingWire.MIN_PLACED_BYTES) {
      shared.ask();
    }
  }

  private void receivePlaced(Call call, ByteBuffer body) throws CacheException {
    if (call == null || call.transfer == null || body.remaining() < SharingWire.PLACED_BYTES) {
      throw new CacheException(Cause.PROTOCOL, "the server placed bytes that answer no Read");
    }
    int range = body.getInt();
    long offset = body.getLong();
    int source = body.get();
    boolean inArena = body.get() != 0;
    long position = body.getLong();
    int length = body.getInt();
    if (length <= 0) {
      throw new CacheException(Cause.PROTOCOL, "the server placed no bytes");
    }
    shared.copy(inArena, position, call.transfer.spaceFor(range, offset, length));
    call.transfer.arrived(offset, length, source);
  }

  private void acknowledge(int minBytes) throws CacheException, InterruptedIOException {
    ByteBuffer acknowledgement = shared.acknowledgement(minBytes);
    if (acknowledgement != null) {
      socket.write(acknowledgement);
    }
  }

  private void end(Call call, int kind, ByteBuffer body) throws CacheException {
    if (call == null || kind != Wire.FAILURE && kind != call.replyKind) {
      throw new CacheException(Cause.PROTOCOL, "the server sent a stray reply of kind " + kind);
    }
    if (kind == Wire.FAILURE) {
      call.failure = Wire.failure(body);
    } else if (call.transfer == null || call.transfer.isComplete()) {
      call.reply = body;
    } else {
      throw new CacheException(Cause.PROTOCOL, "the server ended a Read with bytes missing");
    }
  }

  /** Cancels the handle's read-ahead too. It never waits, for the lock or for the reply. */
  public void closeHandle(long handle) {
    handlesToClose.add(handle);
    // On Java 8, any I/O by an interrupted thread would close the socket under its other users.
    if (!Thread.currentThread().isInterrupted()) {
      flush(false);
    }
  }

  /**
   * Takes in what has arrived for readers that have paused, so that it holds none of the server's
   * memory, and notices a server that has gone.
   */
  void drain() {
    flush(true);
  }

  private void flush(boolean receive) {
    if (!lock.tryLock()) {
      return;
    }
    boolean intact = false;
    try {
      sendCloses();
      while (receive && !closed && input.isReady()) {
        receiveFrame();
      }
      if (receive && !closed) {
        acknowledge(1);
      }
      intact = true;
    } catch (CacheException | InterruptedIOException e) {
      Log.LOG.fine(() -> "Dropping a ringcache connection: " + e.getMessage());
    } finally {
      release(intact);
    }
  }

  private void sendCloses() throws CacheException, InterruptedIOException {
    for (Long handle = handlesToClose.poll(); handle != null; handle = handlesToClose.poll()) {
      if ((welcome.features & Wire.FEATURE_CANCEL) != 0 && isBeingRead(handle)) {
        socket.write(Wire.cancel(TimedSocket.UNAWAITED_ID, handle));
      }
      socket.write(Wire.close(TimedSocket.UNAWAITED_ID, handle));
    }
  }

  private boolean isBeingRead(long handle) {
    return calls.values().stream().anyMatch(call -> call.handle == handle);
  }

  private void acquire() throws InterruptedIOException {
    try {
      lock.lockInterruptibly();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      Interrupts.check();
    }
  }

  private void release(boolean intact) {
    if (!intact) {
      close();
      calls.clear();
    }
    lock.unlock();
    unmapIfClosed();
  }

  /** Whoever closes the connection and whoever last held its lock both try, so one of them does. */
  private void unmapIfClosed() {
    if (closed && !lock.isHeldByCurrentThread() && lock.tryLock()) {
      try {
        shared.release();
      } finally {
        lock.unlock();
      }
    }
  }

  /** Marks the connection as used, and says whether it had been before. */
  public boolean markUsed() {
    boolean before = used;
    used = true;
    return before;
  }

  public boolean isClosed() {
    return closed;
  }

  public void close() {
    closed = true;
    socket.close();
    unmapIfClosed();
  }
}
