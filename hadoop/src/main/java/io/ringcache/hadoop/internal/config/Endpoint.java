package io.ringcache.hadoop.internal.config;

import io.ringcache.hadoop.internal.common.CacheException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ProtocolFamily;
import java.net.SocketAddress;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.channels.SocketChannel;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLEngine;

/** Where a server listens: {@code HOST}, {@code HOST:PORT} or {@code unix:/PATH}. */
public final class Endpoint {
  private static final int DEFAULT_PORT = 7460;
  private static final String UNIX = "unix:";
  private static final Pattern TCP =
      Pattern.compile("([\\w.-]+|\\[[\\w:.%]+\\])(?::([0-9]{1,5}))?");

  private final String host;
  private final int port;
  /** Null for TCP. */
  private final String socketPath;

  private Endpoint(String host, int port, String socketPath) {
    this.host = host;
    this.port = port;
    this.socketPath = socketPath;
  }

  public static Endpoint parse(String text) {
    if (text.startsWith(UNIX + "/")) {
      return new Endpoint(null, 0, text.substring(UNIX.length()));
    }
    Matcher tcp = TCP.matcher(text);
    if (tcp.matches()) {
      int port = tcp.group(2) == null ? DEFAULT_PORT : Integer.parseInt(tcp.group(2));
      if (port >= 1 && port <= 0xffff) {
        return new Endpoint(tcp.group(1), port, null);
      }
    }
    throw new IllegalArgumentException("'" + text + "' is not HOST:PORT or unix:/PATH");
  }

  /** Resolved anew for each connection, since a restarted server may have moved. */
  public SocketAddress resolve() throws IOException {
    if (socketPath == null) {
      return new InetSocketAddress(InetAddress.getByName(host), port);
    }
    try {
      return (SocketAddress) Class.forName("java.net.UnixDomainSocketAddress")
          .getMethod("of", String.class).invoke(null, socketPath);
    } catch (ReflectiveOperationException e) {
      throw new IOException("Unix sockets need Java 16 or later; use HOST:PORT", e);
    }
  }

  public SocketChannel newChannel() throws IOException {
    if (socketPath == null) {
      return SocketChannel.open().setOption(StandardSocketOptions.TCP_NODELAY, true);
    }
    try {
      return (SocketChannel) SocketChannel.class.getMethod("open", ProtocolFamily.class)
          .invoke(null, StandardProtocolFamily.valueOf("UNIX"));
    } catch (ReflectiveOperationException e) {
      throw new IOException("cannot make a Unix socket", e);
    }
  }

  /** Null where there is to be no TLS, as on a Unix socket. */
  public SSLEngine newEngine(Credentials credentials) throws CacheException {
    return socketPath == null && credentials.requiresTls()
        ? credentials.newEngine(host.replaceAll("[\\[\\]]", ""), port) : null;
  }

  @Override
  public String toString() {
    return socketPath == null ? host + ":" + port : UNIX + socketPath;
  }
}
