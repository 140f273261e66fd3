package io.ringcache.hadoop.internal.config;

import io.ringcache.hadoop.internal.common.Log;
import java.lang.reflect.Method;
import org.apache.hadoop.conf.Configuration;

/**
 * Whether all that is read is to be kept. A file system outlives the query whose configuration made
 * it, so a Spark session's choice is taken from the running task, at each open.
 */
public final class KeepSetting {
  public static final String KEY = "fs.ringcache.keep";
  /** Spark hands a task only those session settings whose names start with "spark". */
  public static final String SPARK_KEY = "spark.hadoop." + KEY;

  /** Null outside Spark. */
  private static final Class<?> TASK_CONTEXT = findTaskContext();

  private final boolean configured;

  public KeepSetting(Configuration conf) {
    configured = parse(KEY, conf.get(KEY, "false"));
  }

  /** For the calling thread. */
  public boolean isOn() {
    String ofTask = TASK_CONTEXT == null ? null : taskProperty();
    return ofTask == null ? configured : parse(SPARK_KEY, ofTask);
  }

  private static boolean parse(String key, String value) {
    // SET keeps the quotes that SQL's users put around a value.
    String word = value.trim().replaceAll("^(['\"])(.*)\\1$", "$2");
    if (!"true".equalsIgnoreCase(word) && !"false".equalsIgnoreCase(word)) {
      Log.warnOnce(key, key + ": '" + value + "' is not true or false, and is taken as false");
    }
    return Boolean.parseBoolean(word);
  }

  private static String taskProperty() {
    try {
      Object task = TASK_CONTEXT.getMethod("get").invoke(null);
      Method property = TASK_CONTEXT.getMethod("getLocalProperty", String.class);
      return task == null ? null : (String) property.invoke(task, SPARK_KEY);
    } catch (ReflectiveOperationException | LinkageError e) {
      Log.warnOnce("spark", "Cannot read " + SPARK_KEY + " from this Spark's tasks: " + e);
      return null;
    }
  }

  private static Class<?> findTaskContext() {
    try {
      return Class.forName(
          "org.apache.spark.TaskContext", false, KeepSetting.class.getClassLoader());
    } catch (ClassNotFoundException | LinkageError e) {
      return null;
    }
  }
}
