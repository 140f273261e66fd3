package io.ringcache.hadoop.internal.transport;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.common.Log;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.Wire;
import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.Collections;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;

/**
 * A socket on which no wait outlasts the timeout. One thread uses it at a time; any may close it.
 *
 * <p>A reader that has heard nothing for a third of the timeout pings. A server that is only
 * waiting for its disk or origin answers at once, so silence means that it is hung.
 */
final class TimedSocket {
  /** For requests whose reply nobody waits for. */
  static final long UNAWAITED_ID = -1;

  /** Counting waits, not the clock, keeps a pause of this JVM from looking like a hung server. */
  private static final int WAITS_PER_TIMEOUT = 3;

  private final long timeoutMs;
  private SocketChannel channel;
  private Selector selector;
  private SelectionKey key;
  /** Null in the clear. */
  private TlsSession tls;

  TimedSocket(Endpoint endpoint, Settings settings) throws CacheException, InterruptedIOException {
    timeoutMs = settings.timeoutMs;
    SSLEngine engine = endpoint.newEngine(settings.credentials);
    boolean connected = false;
    try {
      connect(endpoint);
      if (engine != null) {
        handshake(engine);
      } else if (settings.verifiesServer) {
        SocketOwner.verify(channel, settings);
      }
      connected = true;
    } catch (SSLException e) {
      throw settings.credentials.handshakeFailed(e);
    } catch (IOException e) {
      Interrupts.check();
      throw new CacheException(Cause.UNREACHABLE, "cannot connect: " + e);
    } finally {
      if (!connected) {
        close();
      }
    }
  }

  private void connect(Endpoint endpoint) throws IOException, CacheException {
    SocketAddress address = endpoint.resolve();
    channel = endpoint.newChannel();
    channel.configureBlocking(false);
    selector = Selector.open();
    key = channel.register(selector, 0);
    channel.connect(address);
    for (int silentWaits = 0; !channel.finishConnect();) {
      silentWaits = await(SelectionKey.OP_CONNECT, silentWaits);
    }
  }

  private void handshake(SSLEngine engine) throws IOException, CacheException {
    tls = new TlsSession(channel, engine);
    int silentWaits = 0;
    for (int operation = tls.handshake(); operation != 0; operation = tls.handshake()) {
      silentWaits = await(operation, silentWaits);
    }
  }

  void write(ByteBuffer frame) throws CacheException, InterruptedIOException {
    try {
      for (int silentWaits = 0; !send(frame);) {
        silentWaits = await(SelectionKey.OP_WRITE, silentWaits);
      }
    } catch (IOException e) {
      throw broken(e);
    }
  }

  /** Whether all of the frame has left. */
  private boolean send(ByteBuffer frame) throws IOException {
    if (tls != null) {
      return tls.write(frame);
    }
    channel.write(frame);
    return !frame.hasRemaining();
  }

  /** Reads at least one byte. */
  void read(ByteBuffer into) throws CacheException, InterruptedIOException {
    for (int silentWaits = 0; !poll(into);) {
      if (silentWaits == 1) {
        write(Wire.report(UNAWAITED_ID, Collections.emptyMap()));
      }
      silentWaits = await(SelectionKey.OP_READ, silentWaits);
    }
  }

  /** Reads what has arrived, and says whether anything had. */
  boolean poll(ByteBuffer into) throws CacheException, InterruptedIOException {
    int bytes;
    try {
      bytes = tls == null ? channel.read(into) : tls.read(into);
    } catch (IOException e) {
      throw broken(e);
    }
    if (bytes < 0) {
      throw new CacheException(Cause.DISCONNECTED, "the server closed the connection");
    }
    return bytes > 0;
  }

  /** Waits once, and returns the new number of waits in which nothing happened. */
  private int await(int operation, int silentWaits) throws CacheException, InterruptedIOException {
    if (silentWaits == WAITS_PER_TIMEOUT) {
      throw new CacheException(Cause.TIMEOUT, "no answer within " + timeoutMs + " ms");
    }
    try {
      key.interestOps(operation);
      int ready = selector.select(timeoutMs / WAITS_PER_TIMEOUT);
      selector.selectedKeys().clear();
      Interrupts.check();
      return ready == 0 ? silentWaits + 1 : silentWaits;
    } catch (IOException | ClosedSelectorException | CancelledKeyException e) {
      throw broken(e);
    }
  }

  /** An interrupt is the caller's own doing, and must never count against the server. */
  private static CacheException broken(Exception error) throws InterruptedIOException {
    Interrupts.check();
    return new CacheException(Cause.DISCONNECTED, "the connection broke: " + error);
  }

  void close() {
    closeQuietly(selector);
    closeQuietly(channel);
  }

  private static void closeQuietly(Closeable resource) {
    try {
      if (resource != null) {
        resource.close();
      }
    } catch (IOException e) {
      Log.LOG.fine(() -> "Closing a ringcache socket: " + e);
    }
  }
}
