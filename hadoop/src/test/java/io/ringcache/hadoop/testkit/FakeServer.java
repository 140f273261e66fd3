package io.ringcache.hadoop.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.CachedFile;
import io.ringcache.hadoop.internal.client.OpenChecks;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.protocol.ClusterWire;
import io.ringcache.hadoop.internal.protocol.Opened;
import io.ringcache.hadoop.internal.protocol.SharingWire;
import io.ringcache.hadoop.internal.protocol.Target;
import io.ringcache.hadoop.internal.protocol.Welcome;
import io.ringcache.hadoop.internal.protocol.Wire;
import io.ringcache.hadoop.internal.stream.Hadoop3InputStream;
import io.ringcache.hadoop.internal.stream.HdfsFallback;
import java.io.EOFException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;

/** Serves one file's bytes under every path, last page first, and misbehaves on request. */
public final class FakeServer implements AutoCloseable {
  private static final int PAGE_BYTES = 128 << 10;
  private static final long UNSUPPORTED_FEATURES =
      ClusterWire.FEATURE | SharingWire.FEATURE | Wire.FEATURE_LEASES | Wire.FEATURE_RULES
          | Wire.FEATURE_MISSED;
  private static final OpenChecks UNCHECKED = new OpenChecks() {
    @Override
    public boolean keeps() {
      return false;
    }

    @Override
    public boolean mayHaveChanged(long withinMs) {
      return false;
    }

    @Override
    public void verify(Welcome server, Opened opened) {
      // There is no HDFS to compare with.
    }
  };

  /** The ways to misbehave. */
  public enum Fault {
    NONE, SILENT, STALL, HANG_UP, GARBAGE, BAD_CRC, MISSING, REPEATED, STRAY, FAILURE
  }

  final byte[] content;
  public final AtomicInteger connections = new AtomicInteger();
  public final AtomicInteger handles = new AtomicInteger();
  public final AtomicInteger reads = new AtomicInteger();
  public final AtomicInteger cancels = new AtomicInteger();
  public final AtomicInteger pings = new AtomicInteger();
  public final AtomicLong bytesSent = new AtomicLong();
  public final List<Open> opens = new CopyOnWriteArrayList<>();
  public final List<String> reports = new CopyOnWriteArrayList<>();
  /** What Reads meet. A silent server answers nothing at all. */
  public volatile Fault fault = Fault.NONE;
  /** The failure code for Opens, or 0. */
  public volatile int refusal;
  /** Reads wait for this many pings first. */
  public volatile int pingsBeforeData;

  private final ServerSocketChannel listener;
  private final List<SocketChannel> sockets = new CopyOnWriteArrayList<>();

  /** An Open that it received. */
  public record Open(String user, String uri, int flags, boolean requiresVersion) { }

  public FakeServer(byte[] content) throws IOException {
    this(content, ServerSocketChannel.open()
        .bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 256));
  }

  public FakeServer(byte[] content, ServerSocketChannel listener) {
    this.content = content;
    this.listener = listener;
    inBackground(() -> {
      while (true) {
        SocketChannel socket = listener.accept();
        connections.incrementAndGet();
        sockets.add(socket);
        inBackground(() -> serve(socket));
      }
    });
  }

  public String address() throws IOException {
    return listener.getLocalAddress() instanceof InetSocketAddress tcp
        ? "127.0.0.1:" + tcp.getPort() : "unix:" + listener.getLocalAddress();
  }

  /** A client of its own, with a timeout that only a deliberate fault can reach. */
  public CacheClient client(String... overrides) throws IOException {
    return CacheClient.of(new Settings(conf(overrides), false));
  }

  public Configuration conf(String... overrides) throws IOException {
    Configuration conf = new Configuration(false);
    conf.set(Settings.SERVERS, address());
    conf.set(Settings.TIMEOUT, "120s");
    // Clients are shared by settings, and a port may come round again.
    conf.setLong(Settings.STALL_TIMEOUT, 120_000 + Math.floorMod(hashCode(), 1_000_000));
    for (int index = 0; index < overrides.length; index += 2) {
      conf.set(overrides[index], overrides[index + 1]);
    }
    return conf;
  }

  public static FSDataInputStream open(CacheClient client, String path) throws Exception {
    CachedFile file = new CachedFile(client, new Target("ana", "hdfs://lake", path), UNCHECKED);
    return new FSDataInputStream(Hadoop3InputStream.of(file, new HdfsFallback(blocks -> {
      throw new IOException("fell back to HDFS");
    }, file.target, file.opened, file::countFallback), new FileSystem.Statistics("hdfs")));
  }

  public void hangUpOnAll() throws IOException {
    for (SocketChannel socket : sockets) {
      socket.close();
    }
  }

  @Override
  public void close() throws IOException {
    listener.close();
    hangUpOnAll();
  }

  private static void inBackground(Callable<Void> work) {
    Thread thread = new Thread(() -> {
      try {
        work.call();
      } catch (Exception e) {
        System.err.println("fake server: " + e);
      }
    });
    thread.setDaemon(true);
    thread.start();
  }

  private Void serve(SocketChannel socket) throws Exception {
    try (socket) {
      Callable<Void> heldRead = null;
      while (true) {
        ByteBuffer header = take(socket, Wire.HEADER_BYTES);
        ByteBuffer body = take(socket, header.getInt(0));
        long id = header.getLong(8);
        if (fault != Fault.SILENT) {
          if (header.getShort(4) == Wire.READ) {
            heldRead = () -> read(socket, id, body);
          } else {
            answer(socket, header.getShort(4), id, body);
          }
        }
        if (heldRead != null && pings.get() >= pingsBeforeData) {
          heldRead.call();
          heldRead = null;
        }
      }
    }
  }

  private void answer(SocketChannel socket, int kind, long id, ByteBuffer body) throws IOException {
    ByteBuffer reply = buffer(128);
    if (kind == Wire.HELLO) {
      // Unknown features and trailing fields, as a later server would send.
      reply.putShort((short) 1).putLong(~UNSUPPORTED_FEATURES);
      reply.putInt(PAGE_BYTES).putInt(0).putInt(0).putInt(0).putInt(5000).putLong(42);
      send(socket, Wire.WELCOME, id, reply);
    } else if (kind == Wire.OPEN) {
      opens.add(new Open(string(body), string(body), body.getInt(), body.get() == 1));
      if (refusal != 0) {
        send(socket, Wire.FAILURE, id, reply.putShort((short) refusal).putInt(0));
        return;
      }
      reply.putLong(handles.incrementAndGet()).put(new byte[16]).putLong(content.length);
      reply.put((byte) 1).put((byte) 1).putInt(0).putLong(1).putLong(1).putInt(0).putInt(0);
      reply.putInt(42);
      send(socket, Wire.OPENED, id, reply);
    } else {
      if (kind == Wire.CLOSE) {
        handles.decrementAndGet();
      } else if (kind == Wire.CANCEL) {
        cancels.incrementAndGet();
      } else if (body.getInt() == 0) {
        pings.incrementAndGet();
      }
      while (kind == Wire.REPORT && body.hasRemaining()) {
        reports.add(string(body) + "=" + body.getLong());
      }
      send(socket, Wire.DONE, id, reply);
    }
  }

  private Void read(SocketChannel socket, long id, ByteBuffer request) throws IOException {
    reads.incrementAndGet();
    List<ByteBuffer> frames = dataFrames(request);
    switch (fault) {
      case STALL -> {
        return null;
      }
      case HANG_UP -> socket.close();
      case GARBAGE -> socket.write(UTF_8.encode("HTTP/1.1 400 Bad Request\r\n\r\n"));
      case BAD_CRC -> frames.get(0).put(20, (byte) ~frames.get(0).get(20));
      case MISSING -> frames.remove(0);
      case REPEATED -> frames.set(0, frames.get(1));
      case STRAY -> frames.get(0).putLong(4, content.length);
      case FAILURE -> send(socket, Wire.FAILURE, id, buffer(6).putShort((short) 15).putInt(0));
      default -> Collections.reverse(frames);
    }
    if (fault != Fault.FAILURE) {
      for (ByteBuffer frame : frames) {
        bytesSent.addAndGet(frame.position() - Wire.DATA_PREFIX_BYTES);
        send(socket, Wire.DATA, id, frame);
      }
      send(socket, Wire.DONE, id, buffer(0));
    }
    return null;
  }

  private List<ByteBuffer> dataFrames(ByteBuffer request) {
    List<ByteBuffer> frames = new ArrayList<>();
    int ranges = request.position(8).getInt();
    for (int range = 0; range < ranges; range++) {
      int offset = (int) request.getLong();
      for (int end = offset + (int) request.getLong(); offset < end;) {
        int length = Math.min(end - offset, PAGE_BYTES - offset % PAGE_BYTES);
        CRC32 crc = new CRC32();
        crc.update(content, offset, length);
        frames.add(buffer(Wire.DATA_PREFIX_BYTES + length).putInt(range).putLong(offset)
            .putInt((int) crc.getValue()).put((byte) 2).put(content, offset, length));
        offset += length;
      }
    }
    return frames;
  }

  private static void send(SocketChannel socket, int kind, long id, ByteBuffer body)
      throws IOException {
    if (socket.getLocalAddress() instanceof InetSocketAddress) {
      socket.socket().setTcpNoDelay(true);
    }
    socket.write(buffer(Wire.HEADER_BYTES + body.position()).putInt(body.position())
        .putInt(kind).putLong(id).put(body.duplicate().flip()).flip());
  }

  private static ByteBuffer take(SocketChannel socket, int bytes) throws IOException {
    ByteBuffer buffer = buffer(bytes);
    while (buffer.hasRemaining()) {
      if (socket.read(buffer) < 0) {
        throw new EOFException();
      }
    }
    return buffer.flip();
  }

  private static String string(ByteBuffer body) {
    byte[] text = new byte[body.getInt()];
    body.get(text);
    return new String(text, UTF_8);
  }

  private static ByteBuffer buffer(int bytes) {
    return ByteBuffer.allocate(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
