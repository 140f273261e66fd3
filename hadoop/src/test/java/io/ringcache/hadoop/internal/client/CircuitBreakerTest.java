package io.ringcache.hadoop.internal.client;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.Test;

/** The breaker, under a clock of the test's own. */
public class CircuitBreakerTest {
  private final AtomicLong nowNs = new AtomicLong();
  private final CircuitBreaker breaker = new CircuitBreaker(nowNs::get);

  private int secondsUntilProbe() {
    int seconds = 0;
    for (; !breaker.isProbeDue() && seconds < 1000; seconds++) {
      nowNs.addAndGet(SECONDS.toNanos(1));
    }
    return seconds;
  }

  @Test
  public void lesserFailuresOpenItOnlyInARow() {
    for (int round = 0; round < 5; round++) {
      breaker.readSucceeded();
      assertThat(breaker.failed("stall", false)).isFalse();
      assertThat(breaker.failed("stall", false)).isFalse();
    }
    assertThat(breaker.failed("stall", false)).isTrue();
    assertThat(breaker.openReason()).isEqualTo("stall");
  }

  @Test
  public void aFlappingServerWaitsEverLongerUntilItServesARead() {
    List<Integer> pauses = new ArrayList<>();
    for (int round = 0; round < 9; round++) {
      if (round == 8) {
        breaker.readSucceeded();
      }
      breaker.failed("hung", true);
      pauses.add(secondsUntilProbe());
      breaker.probeSucceeded();
    }
    assertThat(pauses).containsExactly(1, 2, 4, 8, 16, 32, 60, 60, 1);
  }

  @Test
  public void aServerThatStaysDownIsProbedEverySecond() {
    breaker.failed("refused", true);
    for (int probe = 0; probe < 5; probe++) {
      assertThat(secondsUntilProbe()).isEqualTo(1);
      breaker.probeFailed();
    }
    assertThat(breaker.openReason()).isNotNull();
  }
}
