package io.ringcache.hadoop.internal.common;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import org.junit.Test;

/** Tasks that wait for silent servers. */
public class BackgroundTasksTest {
  private static final int RACK = 40;

  @Test
  public void tasksThatHangHoldUpNoOtherAndAreNotBegunAgain() throws InterruptedException {
    Semaphore silence = new Semaphore(0);
    CountDownLatch rounds = new CountDownLatch(3);
    List<Future<?>> tasks = new ArrayList<>();
    for (int node = 0; node < RACK; node++) {
      tasks.add(BackgroundTasks.repeat(silence::acquireUninterruptibly));
    }
    tasks.add(BackgroundTasks.repeat(rounds::countDown));
    try {
      assertTrue(rounds.await(60, SECONDS));
      assertEquals(RACK, silence.getQueueLength());
    } finally {
      tasks.forEach(task -> task.cancel(false));
      silence.release(2 * RACK);
    }
  }
}
