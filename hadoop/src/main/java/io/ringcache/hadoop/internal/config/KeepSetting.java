package io.ringcache.hadoop.internal.config;

import io.ringcache.hadoop.internal.common.Log;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.Iterator;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.hadoop.conf.Configuration;

/**
 * Whether all that is read is to be kept. A file system outlives the query whose configuration made
 * it, so a Spark session's choice is looked up at each open.
 */
public final class KeepSetting {
  public static final String KEY = "fs.ringcache.keep";
  /** Spark hands a task only those session settings whose names start with "spark". */
  public static final String SPARK_KEY = "spark.hadoop." + KEY;

  /** Null outside Spark. */
  private static final Class<?> TASK_CONTEXT = find("org.apache.spark.TaskContext");
  private static final Class<?> SQL_CONF = find("org.apache.spark.sql.internal.SQLConf");
  /** Those that have opened a file with the setting on. */
  private static final Set<Object> KEEPING_TASKS = Collections.newSetFromMap(new WeakHashMap<>());

  private final boolean configured;

  public KeepSetting(Configuration conf) {
    configured = parse(KEY, conf.get(KEY, "false"));
  }

  /** For the calling thread. */
  public boolean isOn() {
    if (TASK_CONTEXT == null) {
      return configured;
    }
    try {
      Object task = TASK_CONTEXT.getMethod("get").invoke(null);
      // Outside tasks, the driver reads a table format's metadata, and pools of threads that know
      // no session read on a task's behalf, as Iceberg's does for delete files.
      return task != null ? isOnFor(task) : isOnInSession() || isKeepingTaskRunning();
    } catch (ReflectiveOperationException | LinkageError e) {
      Log.warnOnce("spark", "Cannot read " + SPARK_KEY + " from this Spark: " + e);
      return configured;
    }
  }

  private boolean isOnFor(Object task) throws ReflectiveOperationException {
    Method property = TASK_CONTEXT.getMethod("getLocalProperty", String.class);
    boolean isOn = orConfigured(property.invoke(task, SPARK_KEY));
    if (isOn) {
      synchronized (KEEPING_TASKS) {
        KEEPING_TASKS.add(task);
      }
    }
    return isOn;
  }

  private boolean isOnInSession() throws ReflectiveOperationException {
    if (SQL_CONF == null) {
      return configured;
    }
    Method setting = SQL_CONF.getMethod("getConfString", String.class, String.class);
    return orConfigured(setting.invoke(SQL_CONF.getMethod("get").invoke(null), SPARK_KEY, null));
  }

  private static boolean isKeepingTaskRunning() throws ReflectiveOperationException {
    Method isCompleted = TASK_CONTEXT.getMethod("isCompleted");
    synchronized (KEEPING_TASKS) {
      for (Iterator<Object> tasks = KEEPING_TASKS.iterator(); tasks.hasNext(); tasks.remove()) {
        if (!(Boolean) isCompleted.invoke(tasks.next())) {
          return true;
        }
      }
      return false;
    }
  }

  private boolean orConfigured(Object ofSession) {
    return ofSession == null ? configured : parse(SPARK_KEY, (String) ofSession);
  }

  private static boolean parse(String key, String value) {
    // SET keeps the quotes that SQL's users put around a value.
    String word = value.trim().replaceAll("^(['\"])(.*)\\1$", "$2");
    if (!"true".equalsIgnoreCase(word) && !"false".equalsIgnoreCase(word)) {
      Log.warnOnce(key, key + ": '" + value + "' is not true or false, and is taken as false");
    }
    return Boolean.parseBoolean(word);
  }

  private static Class<?> find(String className) {
    try {
      return Class.forName(className, false, KeepSetting.class.getClassLoader());
    } catch (ClassNotFoundException | LinkageError e) {
      return null;
    }
  }
}
