package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ringcache.hadoop.internal.common.CacheException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;

/** The frames of shared memory, and the layout of a window. */
public final class SharingWire {
  public static final long FEATURE = 64;
  public static final int OFFER = 141;
  public static final int PLACED = 142;
  public static final int PLACED_BYTES = 26;

  public static final int WINDOW_BYTES = 4 << 20;
  public static final int NONCE_BYTES = 16;
  public static final int CLOSED_AT = NONCE_BYTES;
  public static final int ACKNOWLEDGE_BYTES = WINDOW_BYTES / 4;
  public static final int MIN_PLACED_BYTES = 16 << 10;

  private static final int SHARE = 19;
  private static final int ATTACH = 20;
  private static final int COPIED = 65;

  /** Files to map. */
  public static final class Offer {
    public final String window;
    public final byte[] nonce;
    /** Empty unless the server shares its arena with this client. */
    public final String arena;

    private Offer(ByteBuffer body) {
      window = Wire.string(body);
      nonce = Wire.bytes(body);
      arena = Wire.string(body);
    }
  }

  private SharingWire() {
  }

  public static ByteBuffer share(long id) {
    return Wire.finish(Wire.frame(SHARE, id, 0));
  }

  /** {@code problem} is empty if the files are mapped. */
  public static ByteBuffer attach(long id, String problem) {
    byte[] text = problem.getBytes(UTF_8);
    return Wire.finish(Wire.frame(ATTACH, id, 4 + text.length).putInt(text.length).put(text));
  }

  public static ByteBuffer copied(long id, long placedBytes) {
    return Wire.finish(Wire.frame(COPIED, id, 8).putLong(placedBytes));
  }

  public static Offer offer(ByteBuffer body) throws CacheException {
    try {
      return new Offer(body);
    } catch (BufferUnderflowException e) {
      throw Wire.cutShort("Offer");
    }
  }
}
