package io.ringcache.hadoop.internal.protocol;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;

/** The messages that only members of a cluster speak. */
public final class ClusterWire {
  public static final long FEATURE = 4;
  static final int GET_RING = 32;
  static final int GET_LOAD = 33;
  public static final int RING = 160;
  public static final int LOAD = 161;

  private static final int DRAINED = 3;

  private ClusterWire() {
  }

  public static ByteBuffer getRing(long id, long knownTag) {
    return Wire.finish(Wire.frame(GET_RING, id, Long.BYTES).putLong(knownTag));
  }

  public static ByteBuffer getLoad(long id) {
    return Wire.finish(Wire.frame(GET_LOAD, id, 0));
  }

  /** {@code known} is what was asked about, or null. It is the answer if its tag still holds. */
  public static Ring ring(ByteBuffer body, Ring known) throws CacheException {
    try {
      long tag = body.getLong();
      if (known != null && known.tag == tag) {
        return known;
      }
      boolean frozen = body.get() != 0;
      long stripeBytes = body.getLong();
      int replicas = Short.toUnsignedInt(body.getShort());
      Wire.string(body); // The root of plain paths, which the jar never sends.
      List<Member> members = new ArrayList<>();
      for (int left = body.getInt(); left != 0; left--) {
        members.add(member(body));
      }
      if (stripeBytes <= 0 || replicas == 0 || members.size() > Ring.MAX_MEMBERS) {
        throw new CacheException(Cause.PROTOCOL, "the server sent an impossible ring");
      }
      return new Ring(tag, frozen, stripeBytes, replicas, members, known);
    } catch (BufferUnderflowException e) {
      throw Wire.cutShort("Ring");
    } catch (IllegalArgumentException e) {
      throw new CacheException(Cause.PROTOCOL, "in the server's ring, " + e.getMessage());
    }
  }

  private static Member member(ByteBuffer body) {
    String id = Wire.string(body);
    String address = Wire.string(body);
    long capacityBytes = body.getLong();
    boolean up = body.get() != 0;
    boolean drained = body.get() == DRAINED;
    body.getLong(); // Its own stripe size and replicas, which the ring's overrule.
    body.getShort();
    return new Member(id, address, drained ? 0 : capacityBytes, up);
  }

  public static Load load(ByteBuffer body) throws CacheException {
    try {
      Load load = new Load(body.getLong(), new HashSet<>());
      for (int left = body.getInt(); left != 0; left--) {
        load.hot.add(body.getLong());
      }
      return load;
    } catch (BufferUnderflowException e) {
      throw Wire.cutShort("Load");
    }
  }
}
