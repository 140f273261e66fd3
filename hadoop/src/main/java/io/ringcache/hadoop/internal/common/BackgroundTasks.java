package io.ringcache.hadoop.internal.common;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.logging.Level;

/** The jar's background work: probes, reports, idle connections and streams never closed. */
public final class BackgroundTasks {
  private static final long PERIOD_MS = 500;

  private static final ReferenceQueue<Object> UNREACHABLE = new ReferenceQueue<>();
  private static final Set<Cleanup> WATCHED = ConcurrentHashMap.newKeySet();
  private static final ScheduledExecutorService SCHEDULER =
      Executors.newSingleThreadScheduledExecutor(BackgroundTasks::newThread);
  /** A thread for each task that waits, so that a rack of silent servers holds nothing else up. */
  private static final Executor WORKERS = Executors.newCachedThreadPool(BackgroundTasks::newThread);

  static {
    repeat(BackgroundTasks::cleanUpUnreachable);
  }

  /** Java 8's stand-in for {@code Cleaner.Cleanable}. */
  public static final class Cleanup extends PhantomReference<Object> {
    private final Runnable action;

    private Cleanup(Object owner, Runnable action) {
      super(owner, UNREACHABLE);
      this.action = action;
    }

    /** Runs the action, unless it has run. */
    public void run() {
      if (WATCHED.remove(this)) {
        clear();
        action.run();
      }
    }
  }

  private BackgroundTasks() {
  }

  public static Future<?> repeat(Runnable task) {
    AtomicBoolean isRunning = new AtomicBoolean();
    Runnable once = () -> {
      try {
        task.run();
      } catch (RuntimeException | OutOfMemoryError e) {
        Log.LOG.log(Level.WARNING, "A ringcache background task failed, and will run again", e);
      } finally {
        isRunning.set(false);
      }
    };
    return SCHEDULER.scheduleWithFixedDelay(() -> {
      try {
        if (isRunning.compareAndSet(false, true)) {
          WORKERS.execute(once);
        }
      } catch (OutOfMemoryError noThread) {
        // The scheduler would silently never run the task again.
        isRunning.set(false);
      }
    }, PERIOD_MS, PERIOD_MS, MILLISECONDS);
  }

  /** Starts a task that may wait long. */
  public static void start(Runnable task) {
    WORKERS.execute(task);
  }

  /** Runs {@code action}, which must not refer to {@code owner}, once the owner is garbage. */
  public static Cleanup whenUnreachable(Object owner, Runnable action) {
    Cleanup cleanup = new Cleanup(owner, action);
    WATCHED.add(cleanup);
    return cleanup;
  }

  private static Thread newThread(Runnable work) {
    Thread thread = new Thread(work, "ringcache-background");
    thread.setDaemon(true);
    // Do not pin the class loader of whichever job happened to come first.
    thread.setContextClassLoader(null);
    return thread;
  }

  private static void cleanUpUnreachable() {
    for (Reference<?> next = UNREACHABLE.poll(); next != null; next = UNREACHABLE.poll()) {
      ((Cleanup) next).run();
    }
  }
}
