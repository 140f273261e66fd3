package io.ringcache.hadoop.internal.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;

/** Which nodes hold a stripe. crates/protocol/tests/ring.txt pins it for both languages. */
public final class Ring {
  private static final int POINTS_PER_MEMBER = 1024;
  private static final int POSITION_BITS = 48;
  private static final int MEMBER_BITS = 12;
  static final int MAX_MEMBERS = 1 << MEMBER_BITS;

  public final long tag;
  /** The server that sent it is cut off from the source of membership. */
  public final boolean frozen;
  public final long stripeBytes;
  public final int replicas;
  public final List<Member> members;
  /** Each is a position and then a member's index. Sorted. */
  private final long[] points;
  private final double largestCapacity;

  /** {@code previous} may be null. It saves the sorting if it has the same ids. */
  public Ring(long tag, boolean frozen, long stripeBytes, int replicas, List<Member> members,
      Ring previous) {
    this.tag = tag;
    this.frozen = frozen;
    this.stripeBytes = stripeBytes;
    this.replicas = replicas;
    this.members = members;
    largestCapacity = members.stream().mapToLong(member -> member.capacityBytes).max().orElse(0);
    points = previous != null && Arrays.equals(ids(), previous.ids()) ? previous.points : points();
  }

  private Object[] ids() {
    return members.stream().map(member -> member.id).toArray();
  }

  private long[] points() {
    long[] all = new long[members.size() * POINTS_PER_MEMBER];
    for (int index = 0; index < members.size(); index++) {
      long seed = hash(members.get(index).id);
      for (int number = 0; number < POINTS_PER_MEMBER; number++) {
        all[index * POINTS_PER_MEMBER + number] = mix(seed, number) << MEMBER_BITS | index;
      }
    }
    Arrays.sort(all);
    return all;
  }

  /** Where the stripe with this byte of a file lies. Hadoop has normalised the path. */
  public long position(String path, long offset) {
    return mix(hash(path), offset / stripeBytes);
  }

  /** How many bytes from this offset on are in its stripe. */
  public long restOfStripe(long offset) {
    return stripeBytes - offset % stripeBytes;
  }

  /** The best {@code wanted} members for a stripe among those that are eligible. */
  public List<Member> rank(long position, int wanted, Predicate<Member> eligible) {
    Predicate<Member> placed = member -> member.capacityBytes > 0 && eligible.test(member);
    int count = (int) members.stream().filter(placed).limit(wanted).count();
    List<Member> best = new ArrayList<>(count + 1);
    List<Double> scores = new ArrayList<>(count + 1);
    int found = Arrays.binarySearch(points, position << MEMBER_BITS);
    int next = found < 0 ? -found - 1 : found;
    for (int step = 0; count > 0 && step < points.length; step++) {
      long point = points[(next + step) % points.length];
      double distance = ((point >>> MEMBER_BITS) - position) & ((1L << POSITION_BITS) - 1);
      if (best.size() >= count && scores.get(count - 1) <= distance / largestCapacity) {
        break;
      }
      Member member = members.get((int) (point % MAX_MEMBERS));
      if (!best.contains(member) && placed.test(member)) {
        double score = distance / member.capacityBytes;
        int rank = scores.size();
        while (rank > 0 && scores.get(rank - 1) > score) {
          rank--;
        }
        scores.add(rank, score);
        best.add(rank, member);
      }
    }
    return best.subList(0, Math.min(count, best.size()));
  }

  /** FNV-1a. */
  private static long hash(String name) {
    long hash = 0xcbf29ce484222325L;
    for (byte unit : name.getBytes(UTF_8)) {
      hash = (hash ^ (unit & 0xff)) * 0x100000001b3L;
    }
    return hash;
  }

  /** The top bits of SplitMix64's output number {@code index}. */
  private static long mix(long seed, long index) {
    long z = seed + (index + 1) * 0x9e3779b97f4a7c15L;
    z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
    z = (z ^ z >>> 27) * 0x94d049bb133111ebL;
    return (z ^ z >>> 31) >>> (Long.SIZE - POSITION_BITS);
  }
}
