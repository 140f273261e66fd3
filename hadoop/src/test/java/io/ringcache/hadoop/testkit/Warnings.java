package io.ringcache.hadoop.testkit;

import io.ringcache.hadoop.internal.common.Log;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;

/** The warnings that the jar logs while this is open. */
public final class Warnings extends Handler implements AutoCloseable {
  public final List<String> messages = new CopyOnWriteArrayList<>();

  public Warnings() {
    Log.LOG.addHandler(this);
  }

  @Override
  public void publish(LogRecord record) {
    if (record.getLevel() == Level.WARNING) {
      messages.add(record.getMessage());
    }
  }

  @Override
  public void flush() {
    // Nothing is buffered.
  }

  @Override
  public void close() {
    Log.LOG.removeHandler(this);
  }
}
