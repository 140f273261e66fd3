package minicluster;

import java.net.InetAddress;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.hdfs.server.namenode.AuditLogger;
import org.apache.hadoop.ipc.CallerContext;

/** The NameNode's audit logger. It remembers the caller contexts under which files were opened. */
public final class Audit implements AuditLogger {
  private static final Map<String, Set<String>> CONTEXTS = new ConcurrentHashMap<>();

  static Set<String> callerContexts(String path) {
    return CONTEXTS.getOrDefault(path, Set.of());
  }

  @Override
  public void initialize(Configuration conf) {
    // It has no settings.
  }

  @Override
  public void logAuditEvent(boolean succeeded, String user, InetAddress address, String command,
      String path, String destination, FileStatus status) {
    CallerContext caller = CallerContext.getCurrent();
    if (command.equals("open") && caller != null && caller.getContext() != null) {
      CONTEXTS.computeIfAbsent(path, key -> ConcurrentHashMap.newKeySet()).add(caller.getContext());
    }
  }
}
