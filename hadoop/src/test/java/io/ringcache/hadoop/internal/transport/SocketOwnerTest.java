package io.ringcache.hadoop.internal.transport;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.Assert.assertThrows;
import static org.junit.Assume.assumeTrue;

import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.config.Credentials;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.testkit.FakeServer;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.junit.After;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Whoever holds the port gets neither trust nor a token until the kernel has named them. */
public class SocketOwnerTest {
  private static final String OTHER_UID = "54321";
  /** Prints its address, and then how many bytes each connection sends first. */
  private static final String LISTENER = """
      import os, socket, sys
      os.setuid(int(sys.argv[1]))
      if len(sys.argv) > 2:
          listener = socket.create_server(sys.argv[2], family=socket.AF_UNIX)
          print("unix:" + sys.argv[2])
      else:
          listener = socket.create_server(("127.0.0.1", 0))
          print("%s:%d" % listener.getsockname())
      while True:
          with listener.accept()[0] as peer:
              print(len(peer.recv(4096)))
      """;

  @Rule
  public final TemporaryFolder folder = new TemporaryFolder();
  private final List<Process> listeners = new ArrayList<>();

  @After
  public void stop() {
    listeners.forEach(listener -> listener.destroyForcibly().onExit().join());
  }

  private Process listenAs(String uid, String... socketPath) throws IOException {
    assumeTrue("only root can run a process as another user",
        "root".equals(System.getProperty("user.name")) || "true".equals(System.getenv("CI")));
    ProcessBuilder command = new ProcessBuilder("python3", "-uc", LISTENER, uid);
    command.command().addAll(List.of(socketPath));
    listeners.add(command.redirectError(new File("target/listener.log")).start());
    return listeners.get(listeners.size() - 1);
  }

  private static Configuration conf(String address) {
    Configuration conf = new Configuration(false);
    conf.set(Settings.SERVERS, address);
    conf.set(Settings.TIMEOUT, "120s");
    return conf;
  }

  private static CacheException failure(Settings settings) {
    return assertThrows(
        CacheException.class, () -> new Connection(settings.servers.get(0), settings));
  }

  @Test
  public void anotherUsersProcessHearsNothingUntilItIsNamed() throws IOException {
    File token = folder.newFile();
    Files.writeString(token.toPath(), "secret");
    File shared = folder.newFolder();
    for (File directory : List.of(folder.getRoot(), shared)) {
      Files.setPosixFilePermissions(
          directory.toPath(), PosixFilePermissions.fromString("rwx-wx-wx"));
    }
    for (Process listener : List.of(listenAs(OTHER_UID), listenAs(OTHER_UID, shared + "/socket"))) {
      Configuration conf = conf(listener.inputReader().readLine());
      assertThat(failure(new Settings(conf, true)).reason()).isEqualTo(Cause.UNTRUSTED_SERVER);
      assertThat(listener.inputReader().readLine()).isEqualTo("0");

      conf.set(Credentials.TOKEN_FILE, token.toString());
      assertThat(failure(new Settings(conf, false))).hasMessageContaining(OTHER_UID)
          .hasMessageContaining(Settings.SERVER_USER);
      assertThat(listener.inputReader().readLine()).isEqualTo("0");

      conf.set(Settings.SERVER_USER, "no-such-user, " + OTHER_UID);
      assertThat(failure(new Settings(conf, false)).reason()).isEqualTo(Cause.DISCONNECTED);
      assertThat(listener.inputReader().readLine()).isNotEqualTo("0");
    }
  }

  @Test
  public void aUidThatJavaCannotLookUpIsNotTrusted() throws IOException {
    Configuration conf = conf(listenAs("4000000000").inputReader().readLine());
    assertThat(failure(new Settings(conf, true)).reason()).isEqualTo(Cause.UNTRUSTED_SERVER);
  }

  @Test
  public void aSocketThatNobodyHasAcceptedHasNoOwner() throws IOException {
    try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      Configuration conf = conf("127.0.0.1:" + listener.getLocalPort());
      conf.set(Settings.TIMEOUT, "200ms");
      assertThat(failure(new Settings(conf, true))).hasMessageContaining("not accepted");
      assertThat(listener.accept().getInputStream().read()).isEqualTo(-1);
    }
  }

  @Test
  public void thisUsersOwnServerIsTrusted() throws Exception {
    try (FakeServer server = new FakeServer(new byte[1])) {
      FakeServer.open(CacheClient.of(new Settings(server.conf(), true)), "/f").close();
      assertThat(server.opens).hasSize(1);
    }
  }
}
