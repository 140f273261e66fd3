package io.ringcache.hadoop.internal.transport;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;

/** The JDK's TLS on a channel that does not block. Nothing here waits: that is the socket's job. */
final class TlsSession {
  /** So that one system call takes several records. */
  private static final int RECORDS_PER_READ = 4;

  private final SocketChannel channel;
  private final SSLEngine engine;
  private final ByteBuffer nothing = ByteBuffer.allocate(0);
  /** On the heap, where the JDK's ciphers are fastest. Between calls, each is ready to be read. */
  private final ByteBuffer unsent;
  private final ByteBuffer received;
  private final ByteBuffer decrypted;

  TlsSession(SocketChannel channel, SSLEngine engine) throws IOException {
    this.channel = channel;
    this.engine = engine;
    int recordBytes = engine.getSession().getPacketBufferSize();
    unsent = empty(recordBytes);
    received = empty(RECORDS_PER_READ * recordBytes);
    decrypted = empty(recordBytes);
    engine.beginHandshake();
  }

  private static ByteBuffer empty(int capacity) {
    ByteBuffer buffer = ByteBuffer.allocate(capacity);
    buffer.limit(0);
    return buffer;
  }

  /** Returns the operation to wait for before calling again, or 0 once the handshake is over. */
  int handshake() throws IOException {
    while (write(nothing)) {
      if (status() == HandshakeStatus.NOT_HANDSHAKING) {
        return 0;
      }
      if (!receive()) {
        return SelectionKey.OP_READ;
      }
    }
    return SelectionKey.OP_WRITE;
  }

  /** Whether all of {@code frame} has left, and whatever TLS itself had to say. */
  boolean write(ByteBuffer frame) throws IOException {
    while (true) {
      if (unsent.hasRemaining()) {
        channel.write(unsent);
      }
      if (unsent.hasRemaining()) {
        return false;
      }
      if (status() != HandshakeStatus.NEED_WRAP && !frame.hasRemaining()) {
        return true;
      }
      unsent.clear();
      Status outcome = engine.wrap(frame, unsent).getStatus();
      unsent.flip();
      if (outcome != Status.OK) {
        throw new EOFException("the TLS session has ended");
      }
    }
  }

  /** Returns how many bytes it gave: 0 if no whole record has arrived. */
  int read(ByteBuffer into) throws IOException {
    while (!decrypted.hasRemaining()) {
      // On a long connection, either side may ask for new keys.
      if (!write(nothing) || !receive()) {
        return 0;
      }
    }
    int bytes = Math.min(decrypted.remaining(), into.remaining());
    into.put(decrypted.array(), decrypted.position(), bytes);
    decrypted.position(decrypted.position() + bytes);
    return bytes;
  }

  /** Opens a record, or reads more of one. Returns false if the socket had nothing. */
  private boolean receive() throws IOException {
    decrypted.clear();
    Status outcome = engine.unwrap(received, decrypted).getStatus();
    decrypted.flip();
    if (outcome == Status.OK) {
      return true;
    }
    received.compact();
    int bytes = outcome == Status.BUFFER_UNDERFLOW ? channel.read(received) : -1;
    received.flip();
    if (bytes < 0) {
      throw new EOFException("the server closed the connection");
    }
    return bytes > 0;
  }

  private HandshakeStatus status() {
    while (engine.getHandshakeStatus() == HandshakeStatus.NEED_TASK) {
      engine.getDelegatedTask().run();
    }
    return engine.getHandshakeStatus();
  }
}
