package io.ringcache.hadoop.internal.transport;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.SharingWire;
import io.ringcache.hadoop.internal.protocol.Wire;
import java.io.File;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.StampedLock;

/**
 * One connection's shared memory: asking for it, copying from it and giving it back. Whatever
 * fails leaves the connection on its socket. The connection's lock guards it, so nothing is
 * unmapped under a reader.
 */
final class SharedMemory {
  /** Of the requests that set it up, for which no caller waits. */
  static final long REQUEST_ID = -2;

  /** Windows count towards the JVM's resident memory, so together they are 64 MiB at most. */
  private static final Semaphore WINDOWS = new Semaphore((64 << 20) / SharingWire.WINDOW_BYTES);
  /** By their server's directory. Its connections share one mapping, and so its page tables. */
  private static final Map<String, Arena> ARENAS = new HashMap<>();
  /** Its {@code validate} is Java 8's only public load fence. */
  private static final StampedLock FENCE = new StampedLock();

  private enum State { POSSIBLE, ASKED, ATTACHING, SETTLED }

  private static final class Arena {
    private final String directory;
    private final MappedFile file;
    private int users;

    Arena(String directory, MappedFile file) {
      this.directory = directory;
      this.file = file;
    }
  }

  private final TimedSocket socket;
  private State state;
  private String problem = "the server has no shared memory";
  private boolean holdsRoom;
  private MappedFile window;
  private Arena arena;
  private long placedBytes;
  private long acknowledgedBytes;

  SharedMemory(TimedSocket socket) {
    this.socket = socket;
    state = State.SETTLED;
  }

  void allow() {
    state = State.POSSIBLE;
    problem = "this JVM has all the windows that it may";
  }

  /** Asks for it, unless that has been done. It does not wait. */
  void ask() throws CacheException, InterruptedIOException {
    if (state == State.POSSIBLE && WINDOWS.tryAcquire()) {
      holdsRoom = true;
      state = State.ASKED;
      socket.write(SharingWire.share(REQUEST_ID));
    }
  }

  boolean awaitsReply() {
    return state == State.ASKED || state == State.ATTACHING;
  }

  void takeReply(int kind, ByteBuffer body) throws CacheException, InterruptedIOException {
    if (state == State.ASKED && kind == SharingWire.OFFER) {
      state = State.ATTACHING;
      socket.write(SharingWire.attach(REQUEST_ID, map(SharingWire.offer(body))));
    } else if (awaitsReply() && kind == Wire.FAILURE) {
      problem = Wire.failure(body).getMessage();
      release();
    } else if (state == State.ATTACHING && kind == Wire.DONE) {
      state = State.SETTLED;
    } else {
      throw new CacheException(Cause.PROTOCOL, "the server sent a stray reply of kind " + kind);
    }
  }

  /** Returns what went wrong, or nothing. */
  private String map(SharingWire.Offer offer) {
    try {
      window = new MappedFile(offer.window);
      ByteBuffer nonce = ByteBuffer.allocate(SharingWire.NONCE_BYTES);
      if (window.length != SharingWire.WINDOW_BYTES || !window.copy(0, nonce)
          || !Arrays.equals(nonce.array(), offer.nonce)) {
        throw new IOException("it is another file here");
      }
      arena = offer.arena.isEmpty() ? null : mapArena(offer.arena);
      return "";
    } catch (IOException | RuntimeException e) {
      problem = "it cannot map the window: " + e.getMessage();
      unmap();
      return problem;
    }
  }

  private static Arena mapArena(String path) throws IOException {
    String directory = new File(path).getParent();
    synchronized (ARENAS) {
      Arena arena = ARENAS.get(directory);
      if (arena == null) {
        arena = new Arena(directory, new MappedFile(path));
        ARENAS.put(directory, arena);
      }
      arena.users++;
      return arena;
    }
  }

  void copy(boolean inArena, long position, ByteBuffer into) throws CacheException {
    MappedFile from = !inArena ? window : arena == null ? null : arena.file;
    placedBytes += into.remaining();
    if (from == null || !from.copy(position, into)) {
      throw new CacheException(Cause.PROTOCOL, "the server placed bytes outside its shared memory");
    }
    if (inArena) {
      FENCE.validate(0);
      if (window.intAt(SharingWire.CLOSED_AT) != 0) {
        throw new CacheException(Cause.DISCONNECTED, "the server closed the connection");
      }
    }
  }

  /** The frame that says what has been copied, or null if fewer bytes than these are new. */
  ByteBuffer acknowledgement(int minBytes) {
    if (placedBytes - acknowledgedBytes < minBytes) {
      return null;
    }
    acknowledgedBytes = placedBytes;
    return SharingWire.copied(TimedSocket.UNAWAITED_ID, placedBytes);
  }

  void release() {
    state = State.SETTLED;
    unmap();
  }

  private void unmap() {
    if (arena != null) {
      synchronized (ARENAS) {
        if (--arena.users == 0) {
          ARENAS.remove(arena.directory).file.unmap();
        }
      }
    }
    // A window that stays mapped keeps its room.
    if ((window == null || window.unmap()) && holdsRoom) {
      WINDOWS.release();
    }
    holdsRoom = false;
    window = null;
    arena = null;
  }

  @Override
  public String toString() {
    return window == null ? "the socket, as " + problem
        : arena == null ? "shared memory" : "shared memory, with the server's arena mapped";
  }
}
