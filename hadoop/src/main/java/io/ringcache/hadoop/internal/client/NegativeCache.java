package io.ringcache.hadoop.internal.client;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.protocol.Target;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Decides, without a round trip, that one server is not worth asking about a path. */
final class NegativeCache {
  private static final long MEMORY_NS = SECONDS.toNanos(10);

  private final Map<String, Refusal> refusals = new ConcurrentHashMap<>();

  private static final class Refusal {
    private final CacheException answer;
    private final long atNs = System.nanoTime();

    Refusal(CacheException answer) {
      this.answer = answer;
    }

    boolean hasExpired() {
      return System.nanoTime() - atNs > MEMORY_NS;
    }
  }

  /** Throws what the server would be expected to answer. */
  void check(Target target) throws CacheException {
    if (refusals.isEmpty()) {
      return;
    }
    Refusal refusal = refusals.getOrDefault(target.origin, refusals.get(directory(target)));
    if (refusal != null) {
      throw refusal.answer;
    }
  }

  void learn(Target target, CacheException answer) {
    if (answer.reason() == Cause.ORIGIN_UNAVAILABLE) {
      refusals.put(target.origin, new Refusal(answer));
    } else if (answer.reason() == Cause.UNKNOWN_ORIGIN || answer.reason() == Cause.WRONG_CLUSTER) {
      // An origin or a Router's mount may be a subtree, so other directories may be served.
      refusals.put(directory(target), new Refusal(answer));
    }
  }

  void expire() {
    refusals.values().removeIf(Refusal::hasExpired);
  }

  private static String directory(Target target) {
    return target.origin + target.path.substring(0, target.path.lastIndexOf('/') + 1);
  }
}
