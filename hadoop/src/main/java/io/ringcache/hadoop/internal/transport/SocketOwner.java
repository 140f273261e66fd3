package io.ringcache.hadoop.internal.transport;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.Interrupts;
import io.ringcache.hadoop.internal.config.Credentials;
import io.ringcache.hadoop.internal.config.Settings;
import java.io.BufferedReader;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.SocketOption;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.SocketChannel;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.UserPrincipal;
import java.nio.file.attribute.UserPrincipalNotFoundException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Any user can listen on a free port. The kernel says which one holds a socket's other end. */
public final class SocketOwner {
  private static final String ESTABLISHED = "01";
  /** The kernel's table is not read atomically, so one reading can miss a row. */
  private static final int READINGS = 3;

  private SocketOwner() {
  }

  /** Throws unless the peer is root, this JVM's user, or one of the settings' server users. */
  static void verify(SocketChannel channel, Settings settings) throws CacheException, IOException {
    UserPrincipal owner = channel.getRemoteAddress() instanceof InetSocketAddress
        ? ofTcpPeer(channel, settings.timeoutMs) : ofUnixPeer(channel);
    if (owner == null) {
      throw unknown();
    }
    List<String> trusted = new ArrayList<>(settings.serverUsers);
    trusted.add("0");
    trusted.add(ownUid());
    for (String name : trusted) {
      if (owner.equals(user(name))) {
        return;
      }
    }
    throw new CacheException(Cause.UNTRUSTED_SERVER, "it is a process of user " + owner.getName()
        + ". If ringcache runs as that user, name it in " + Settings.SERVER_USER);
  }

  public static boolean isOnThisHost(InetAddress address) throws IOException {
    return address.isLoopbackAddress() || NetworkInterface.getByInetAddress(address) != null;
  }

  private static UserPrincipal ofUnixPeer(SocketChannel channel)
      throws CacheException, IOException {
    try {
      Object peer = channel.getOption((SocketOption<?>)
          Class.forName("jdk.net.ExtendedSocketOptions").getField("SO_PEERCRED").get(null));
      return (UserPrincipal) peer.getClass().getMethod("user").invoke(peer);
    } catch (ReflectiveOperationException | UnsupportedOperationException e) {
      throw unknown();
    }
  }

  private static UserPrincipal ofTcpPeer(SocketChannel channel, long timeoutMs)
      throws CacheException, IOException {
    InetSocketAddress server = (InetSocketAddress) channel.getRemoteAddress();
    InetSocketAddress client = (InetSocketAddress) channel.getLocalAddress();
    int readingsLeft = isOnThisHost(server.getAddress()) ? READINGS : 0;
    for (long waitedMs = 0; readingsLeft > 0;) {
      String[] row = findSocket(server, client);
      if (row == null) {
        readingsLeft--;
      } else if (!"0".equals(row[9])) {
        return user(row[7]);
      } else if (waitedMs >= timeoutMs) {
        throw new CacheException(Cause.TIMEOUT, "not accepted within " + timeoutMs + " ms");
      } else {
        // Until it is accepted, a socket has no inode, and may be listed as root's.
        long pauseMs = Math.min(waitedMs + 1, 100);
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(pauseMs));
        Interrupts.check();
        waitedMs += pauseMs;
      }
    }
    throw unknown();
  }

  /** The columns of its row, as proc_net_tcp(5) has them, or null. */
  private static String[] findSocket(InetSocketAddress local, InetSocketAddress remote)
      throws IOException {
    String remotePort = String.format(":%04X ", remote.getPort());
    for (String name : new String[] {"tcp", "tcp6"}) {
      Path table = Paths.get("/proc/self/net", name);
      if (!Files.isReadable(table)) {
        continue;
      }
      try (BufferedReader lines = Files.newBufferedReader(table, ISO_8859_1)) {
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
          String[] row = line.contains(remotePort) ? line.trim().split(" +") : null;
          if (row != null && ESTABLISHED.equals(row[3])
              && local.equals(address(row[1])) && remote.equals(address(row[2]))) {
            return row;
          }
        }
      }
    }
    return null;
  }

  /** The address is printed as 32-bit words in the machine's byte order. */
  private static InetSocketAddress address(String hex) throws IOException {
    int colon = hex.indexOf(':');
    ByteBuffer bytes = ByteBuffer.allocate(colon / 2).order(ByteOrder.nativeOrder());
    for (int word = 0; word < colon; word += 8) {
      bytes.putInt(Integer.parseUnsignedInt(hex.substring(word, word + 8), 16));
    }
    return new InetSocketAddress(
        InetAddress.getByAddress(bytes.array()), Integer.parseInt(hex.substring(colon + 1), 16));
  }

  /** The property user.name can be set to anything. */
  private static String ownUid() throws CacheException, IOException {
    return Files.readAllLines(Paths.get("/proc/self/status"), ISO_8859_1).stream()
        .filter(line -> line.startsWith("Uid:")).findFirst().orElseThrow(SocketOwner::unknown)
        .split("\\s+")[2];
  }

  /** Null if there is none, as for a nameless uid of 2^31 or more. Users are equal by uid. */
  private static UserPrincipal user(String nameOrUid) throws IOException {
    try {
      return FileSystems.getDefault().getUserPrincipalLookupService()
          .lookupPrincipalByName(nameOrUid);
    } catch (UserPrincipalNotFoundException e) {
      return null;
    }
  }

  private static CacheException unknown() {
    return new CacheException(Cause.UNTRUSTED_SERVER, "nothing proves that it is ringcache, since"
        + " it is not a process that this host can name. Give it a certificate, and set "
        + Credentials.CA_FILE);
  }
}
