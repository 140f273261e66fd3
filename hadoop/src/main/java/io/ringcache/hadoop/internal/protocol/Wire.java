package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Encodes requests and decodes replies, as docs/internals/protocol.md lays them out. */
public final class Wire {
  static final int VERSION = 1;
  public static final int HEADER_BYTES = 16;
  public static final int DATA_PREFIX_BYTES = 17;
  public static final int MAX_REQUEST_BYTES = 128 << 10;
  public static final int MAX_REPLY_BYTES = 16 << 20;
  public static final int MAX_RANGES = 4096;

  public static final int HELLO = 1;
  public static final int OPEN = 2;
  public static final int READ = 3;
  public static final int CLOSE = 4;
  public static final int REPORT = 10;
  static final int GET_PREFIXES = 11;
  static final int BYPASSED = 12;
  public static final int CANCEL = 18;
  static final int MISSED = 22;
  static final int RECEIVED = 64;
  public static final int WELCOME = 129;
  public static final int FAILURE = 130;
  public static final int DONE = 131;
  public static final int DATA = 132;
  public static final int OPENED = 133;
  public static final int PREFIXES = 139;

  public static final long FEATURE_RULES = 1;
  public static final long FEATURE_LEASES = 16;
  public static final long FEATURE_CANCEL = 32;
  public static final long FEATURE_MISSED = 512;
  public static final long FEATURE_PRESIGNED = 1024;
  public static final int MIN_LEASE_BYTES = 64 << 10;

  public static final int OPEN_FRESH = 1;
  public static final int OPEN_ONLY_IF_CACHED = 2;
  public static final int OPEN_LOCATIONS = 4;
  public static final int OPEN_KEEP = 8;

  private static final int VERSION_BYTES = 16;
  /** The most that a server which does not say can be set to. */
  private static final long LONGEST_STALENESS_MS = 24 * 3_600_000;

  private Wire() {
  }

  public static ByteBuffer hello(long id, String client, long features, byte[] token) {
    byte[] name = client.getBytes(UTF_8);
    ByteBuffer frame = frame(HELLO, id, 28 + name.length + token.length);
    frame.put("RINGCACH".getBytes(US_ASCII));
    frame.putShort((short) VERSION).putShort((short) VERSION).putLong(features);
    return finish(frame.putInt(name.length).put(name).putInt(token.length).put(token));
  }

  /** {@code requiredVersion} is null where any version will do; {@code presigned} may be empty. */
  public static ByteBuffer open(
      long id, Target target, int flags, byte[] requiredVersion, String presigned) {
    byte[] user = target.user.getBytes(UTF_8);
    byte[] uri = target.uri().getBytes(UTF_8);
    byte[] context = target.callerContext.getBytes(UTF_8);
    byte[] url = presigned.getBytes(UTF_8);
    int appendedBytes = url.length > 0 ? 8 + context.length + url.length
        : context.length > 0 ? 4 + context.length : 0;
    ByteBuffer frame = frame(OPEN, id, 13 + user.length + uri.length
        + (requiredVersion == null ? 0 : VERSION_BYTES) + appendedBytes);
    frame.putInt(user.length).put(user).putInt(uri.length).put(uri).putInt(flags);
    frame.put((byte) (requiredVersion == null ? 0 : 1));
    if (requiredVersion != null) {
      frame.put(requiredVersion);
    }
    if (frame.hasRemaining()) {
      frame.putInt(context.length).put(context);
    }
    return finish(frame.hasRemaining() ? frame.putInt(url.length).put(url) : frame);
  }

  public static ByteBuffer read(long id, long handle, Transfer transfer) {
    int ranges = transfer.ranges();
    ByteBuffer frame = frame(READ, id, 12 + 16 * ranges).putLong(handle).putInt(ranges);
    for (int range = 0; range < ranges; range++) {
      frame.putLong(transfer.offset(range)).putLong(transfer.length(range));
    }
    return finish(frame);
  }

  public static ByteBuffer close(long id, long handle) {
    return finish(frame(CLOSE, id, 8).putLong(handle));
  }

  public static ByteBuffer cancel(long id, long handle) {
    return finish(frame(CANCEL, id, 8).putLong(handle));
  }

  public static ByteBuffer received(long id, long fileBytes) {
    return finish(frame(RECEIVED, id, 8).putLong(fileBytes));
  }

  public static ByteBuffer report(long id, Map<Cause, Long> counts) {
    int bodyBytes = 4;
    for (Cause cause : counts.keySet()) {
      bodyBytes += 12 + cause.label().length();
    }
    ByteBuffer frame = frame(REPORT, id, bodyBytes).putInt(counts.size());
    counts.forEach((cause, count) ->
        frame.putInt(cause.label().length()).put(cause.label().getBytes(US_ASCII)).putLong(count));
    return finish(frame);
  }

  public static ByteBuffer missed(long id, List<Miss> misses) {
    int bodyBytes = 4 + misses.stream().mapToInt(Miss::wireBytes).sum();
    ByteBuffer frame = frame(MISSED, id, bodyBytes).putInt(misses.size());
    for (Miss miss : misses) {
      for (String text : new String[] {miss.target.user, miss.target.uri(), miss.cause.label()}) {
        byte[] encoded = text.getBytes(UTF_8);
        frame.putInt(encoded.length).put(encoded);
      }
      frame.putLong(miss.bytes);
    }
    return finish(frame);
  }

  public static ByteBuffer getPrefixes(long id, String fileSystem, long knownTag) {
    byte[] name = fileSystem.getBytes(UTF_8);
    ByteBuffer frame = frame(GET_PREFIXES, id, 12 + name.length);
    return finish(frame.putInt(name.length).put(name).putLong(knownTag));
  }

  public static ByteBuffer bypassed(long id, List<BypassReport> reads) {
    int bodyBytes = 4 + reads.stream().mapToInt(BypassReport::wireBytes).sum();
    ByteBuffer frame = frame(BYPASSED, id, bodyBytes).putInt(reads.size());
    for (BypassReport read : reads) {
      frame.putInt(read.user.length).put(read.user).putInt(read.uri.length).put(read.uri);
      frame.putLong(read.fileLength).putInt(read.ranges.length / 2);
      for (long number : read.ranges) {
        frame.putLong(number);
      }
    }
    return finish(frame);
  }

  public static Prefixes prefixes(ByteBuffer body) throws CacheException {
    try {
      Prefixes prefixes = new Prefixes(
          body.getLong(), Integer.toUnsignedLong(body.getInt()), body.get() != 0, new HashMap<>());
      for (boolean allowed : new boolean[] {true, false}) {
        strings(body).forEach(prefix -> prefixes.allowed.putIfAbsent(prefix, allowed));
      }
      return prefixes;
    } catch (BufferUnderflowException e) {
      throw cutShort("Prefixes");
    }
  }

  public static Welcome welcome(ByteBuffer body) throws CacheException {
    try {
      int version = Short.toUnsignedInt(body.getShort());
      if (version != VERSION) {
        throw new CacheException(Cause.PROTOCOL,
            "the server chose protocol " + version + ", but was offered only " + VERSION);
      }
      long features = body.getLong();
      body.getInt(); // The page size.
      String nodeId = string(body);
      String release = string(body);
      Map<String, List<String>> origins = new LinkedHashMap<>();
      if (!body.hasRemaining()) {
        return new Welcome(features, nodeId, release, origins, LONGEST_STALENESS_MS);
      }
      for (int left = body.getInt(); left != 0; left--) {
        origins.put(string(body), strings(body));
      }
      return new Welcome(features, nodeId, release, origins, Integer.toUnsignedLong(body.getInt()));
    } catch (BufferUnderflowException e) {
      throw cutShort("Welcome");
    }
  }

  public static Opened opened(ByteBuffer body) throws CacheException {
    try {
      long handle = body.getLong();
      byte[] version = new byte[VERSION_BYTES];
      body.get(version);
      long length = body.getLong();
      if (length < 0) {
        throw new CacheException(Cause.PROTOCOL, "the server gave an impossible file length");
      }
      body.get(); // Whether it is cached: OPEN_ONLY_IF_CACHED has settled that.
      LastBlock lastBlock =
          body.get() == 0 ? null : new LastBlock(string(body), body.getLong(), body.getLong());
      byte[] locatedBlocks = body.hasRemaining() ? bytes(body) : new byte[0];
      String etag = body.hasRemaining() ? string(body) : "";
      return new Opened(handle, version, length, lastBlock, locatedBlocks, etag);
    } catch (BufferUnderflowException e) {
      throw cutShort("Opened");
    }
  }

  public static CacheException failure(ByteBuffer body) {
    try {
      return new CacheException(Cause.ofCode(Short.toUnsignedInt(body.getShort())), string(body));
    } catch (BufferUnderflowException e) {
      return cutShort("Failure");
    }
  }

  static ByteBuffer frame(int kind, long id, int bodyBytes) {
    return ByteBuffer.allocate(HEADER_BYTES + bodyBytes).order(ByteOrder.LITTLE_ENDIAN)
        .putInt(bodyBytes).putShort((short) kind).putShort((short) 0).putLong(id);
  }

  static ByteBuffer finish(ByteBuffer frame) {
    frame.flip();
    return frame;
  }

  static String string(ByteBuffer body) {
    return new String(bytes(body), UTF_8);
  }

  private static List<String> strings(ByteBuffer body) {
    List<String> strings = new ArrayList<>();
    for (int left = body.getInt(); left != 0; left--) {
      strings.add(string(body));
    }
    return strings;
  }

  static byte[] bytes(ByteBuffer body) {
    int length = body.getInt();
    if (length < 0 || length > body.remaining()) {
      throw new BufferUnderflowException();
    }
    byte[] bytes = new byte[length];
    body.get(bytes);
    return bytes;
  }

  static CacheException cutShort(String reply) {
    return new CacheException(Cause.PROTOCOL, "the server's " + reply + " reply is cut short");
  }
}
