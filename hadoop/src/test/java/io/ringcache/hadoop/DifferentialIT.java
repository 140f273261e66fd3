package io.ringcache.hadoop;

import static org.assertj.core.api.Assertions.assertThat;

import io.ringcache.hadoop.testkit.Server;
import org.junit.Test;

/**
 * Seeded changes to HDFS beside open and new readers, through the jar and through HDFS's own
 * client. {@code -Dringcache.seeds=N} runs more seeds, from {@code -Dringcache.seed} on.
 */
public class DifferentialIT {
  private static final int FIRST_SEED = Integer.getInteger("ringcache.seed", 1);
  private static final int SEEDS = Integer.getInteger("ringcache.seeds", 2);
  private static final int STEPS = 200;

  private static Server server() {
    return new Server(null, "--page-size=128KiB");
  }

  /** Each test has seeds of its own. */
  private static DifferentialRun.Totals run(Server server, int variant, boolean kills)
      throws Exception {
    DifferentialRun.Totals totals = new DifferentialRun.Totals();
    server.before();
    try {
      for (int seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
        try (DifferentialRun run = new DifferentialRun(server, 3 * seed + variant, kills, totals)) {
          run.steps(STEPS);
        } catch (Exception | AssertionError e) {
          throw new AssertionError("with -Dringcache.seed=" + seed + ": " + e, e);
        }
      }
    } finally {
      server.after();
    }
    System.out.println(totals);
    assertThat(totals.hitBytes).as("bytes from the cache").isPositive();
    assertThat(totals.servedAfterChange).as("changed files read through the cache").isPositive();
    return totals;
  }

  @Test
  public void withAHealthyServer() throws Exception {
    run(server(), 0, false);
  }

  @Test
  public void withAServerThatIsKilled() throws Exception {
    assertThat(run(server(), 1, true).fallbackBytes).isPositive();
  }

  @Test
  public void withATailerAndAServerThatIsKilled() throws Exception {
    assertThat(run(server().withTailer("5s"), 2, true).fallbackBytes).isPositive();
  }
}
