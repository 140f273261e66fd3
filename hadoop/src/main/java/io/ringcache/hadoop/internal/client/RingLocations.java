package io.ringcache.hadoop.internal.client;

import io.ringcache.hadoop.internal.protocol.Member;
import io.ringcache.hadoop.internal.protocol.Ring;
import io.ringcache.hadoop.internal.protocol.Target;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.BlockLocation;

/** Tells a scheduler that a file's bytes are on the hosts that cache them. */
public final class RingLocations {
  /** A file with more stripes than this keeps HDFS's locations. */
  private static final long MAX_STRIPES = 1 << 16;

  private RingLocations() {
  }

  /**
   * HDFS's blocks, cut at stripes, each on its stripe's first node that is up. Naming the replicas
   * too would have every stripe cached on all of them.
   */
  public static BlockLocation[] of(Cluster cluster, Target file, BlockLocation[] blocks)
      throws IOException {
    Ring ring = blocks == null || blocks.length == 0 ? null : cluster.discover();
    if (ring == null || !cluster.source().caches(file)
        || end(blocks[blocks.length - 1]) / ring.stripeBytes > MAX_STRIPES) {
      return blocks;
    }
    List<BlockLocation> parts = new ArrayList<>();
    for (BlockLocation block : blocks) {
      for (long at = block.getOffset(); at < end(block); at += ring.restOfStripe(at)) {
        List<Member> first = ring.rank(ring.position(file.path, at), 1, member -> member.up);
        if (first.isEmpty()) {
          return blocks;
        }
        parts.add(new BlockLocation(new String[] {first.get(0).address},
            new String[] {first.get(0).host()}, at,
            Math.min(ring.restOfStripe(at), end(block) - at)));
      }
    }
    return parts.isEmpty() ? blocks : parts.toArray(new BlockLocation[0]);
  }

  private static long end(BlockLocation block) {
    return block.getOffset() + block.getLength();
  }
}
