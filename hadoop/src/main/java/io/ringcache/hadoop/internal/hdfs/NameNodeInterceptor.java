package io.ringcache.hadoop.internal.hdfs;

import io.ringcache.hadoop.internal.common.DirectOpen;
import java.io.IOException;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.ipc.Client;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.RpcInvocationHandler;

/**
 * Sits between a DFSClient and its NameNode. It notes what the client changes, and lets a stream be
 * opened on blocks that were located earlier.
 */
public final class NameNodeInterceptor implements RpcInvocationHandler {
  /** Calls that leave every file's bytes and readers as they were. Any other counts as a write. */
  private static final Pattern HARMLESS = Pattern.compile(
      "(get|list|is|check).*|mkdirs|setReplication|setQuota|.*Snapshot|.*Policy");
  private static final ThreadLocal<LocatedBlocks> PRESET_BLOCKS = new ThreadLocal<>();

  private final ClientProtocol nameNode;

  private NameNodeInterceptor(ClientProtocol nameNode) {
    this.nameNode = nameNode;
  }

  /** A client made around a given proxy would lose its token service, so the field is set. */
  public static void install(DFSClient client) throws ReflectiveOperationException {
    Field field = DFSClient.class.getDeclaredField("namenode");
    field.setAccessible(true);
    field.set(client, Proxy.newProxyInstance(ClientProtocol.class.getClassLoader(),
        new Class<?>[] {ClientProtocol.class}, new NameNodeInterceptor(client.getNamenode())));
  }

  /** Has the open find {@code blocks}, unless they are null, whatever its path names by now. */
  public static FSDataInputStream withBlocks(LocatedBlocks blocks, DirectOpen open)
      throws IOException {
    PRESET_BLOCKS.set(blocks);
    try {
      return open.run();
    } finally {
      PRESET_BLOCKS.remove();
    }
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
    if (method.getDeclaringClass() == Object.class) {
      return method.invoke(this, args);
    }
    LocatedBlocks preset = PRESET_BLOCKS.get();
    if (preset != null && "getBlockLocations".equals(method.getName())) {
      PRESET_BLOCKS.remove();
      return preset;
    }
    boolean tracked = HARMLESS.matcher(method.getName()).matches() || notePaths(args);
    boolean answered = false;
    OwnWrites.trackedCallStarts();
    try {
      Object result = method.invoke(nameNode, args);
      answered = true;
      return result;
    } catch (InvocationTargetException e) {
      answered = e.getCause() instanceof RemoteException;
      throw e.getCause();
    } finally {
      OwnWrites.trackedCallEnds(tracked && answered);
    }
  }

  /** Returns false if a path is another name for a file, such as its inode's. */
  private static boolean notePaths(Object[] args) {
    boolean plain = true;
    for (Object arg : args == null ? new Object[0] : args) {
      if (arg instanceof String[]) {
        plain &= notePaths((String[]) arg);
      } else if (arg instanceof String && ((String) arg).startsWith("/")) {
        OwnWrites.PATHS.add((String) arg);
        plain &= !((String) arg).startsWith("/.reserved/");
      }
    }
    return plain;
  }

  @Override
  public Client.ConnectionId getConnectionId() {
    return RPC.getConnectionIdForProxy(nameNode);
  }

  @Override
  public void close() {
    RPC.stopProxy(nameNode);
  }
}
