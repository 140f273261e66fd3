package io.ringcache.hadoop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.Files;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.junit.rules.ExternalResource;
import org.junit.rules.TemporaryFolder;

/** A real {@code ringcache serve} process in front of {@link Hdfs}. */
final class Server extends ExternalResource {
  private static final AtomicInteger STARTED = new AtomicInteger();

  private final TemporaryFolder folder = new TemporaryFolder(new File("target"));
  /** Routers are shared by settings, and a port may come round again. */
  private final int stallTimeoutMs = 120_000 + STARTED.incrementAndGet();
  private final String rules;
  private final List<String> flags;
  private Process process;
  private String address = "127.0.0.1:0";
  private String http;

  Server() {
    this(null);
  }

  Server(String rules, String... flags) {
    this.flags = List.of(flags);
    this.rules = rules;
  }

  /** Listens there, and not on any free port. */
  Server at(String listen) {
    address = listen;
    return this;
  }

  @Override
  protected void before() throws IOException {
    folder.create();
    start();
  }

  @Override
  protected void after() {
    kill();
    folder.delete();
  }

  /** Starts it, on the same port and cache if it has run before. */
  void start() throws IOException {
    ProcessBuilder command = new ProcessBuilder(System.getProperty("ringcache.binary"), "serve",
        "--origin", Hdfs.URI_OF_ROOT.toString(), "--cache", folder.getRoot() + "/cache:128MiB",
        "--listen", address, "--http", "127.0.0.1:0");
    command.command().addAll(flags);
    if (rules != null) {
      command.command().addAll(List.of("--rules",
          Files.writeString(folder.getRoot().toPath().resolve("rules.json"), rules).toString()));
    }
    command.environment().put("HADOOP_CONF_DIR", Hdfs.CONF_DIR.toString());
    File log = new File(folder.getRoot(), "log");
    process = command.redirectError(log).start();
    BufferedReader lines = process.inputReader();
    address = null;
    for (http = null; address == null || http == null;) {
      String line = lines.readLine();
      assertThat(line).as("the server ended: %s", Files.readString(log.toPath())).isNotNull();
      if (line.startsWith("listening on ")) {
        address = line.substring("listening on ".length());
      } else if (line.startsWith("http on ")) {
        http = line.substring("http on ".length());
      }
    }
  }

  /** SIGKILL. */
  void kill() {
    process.destroyForcibly().onExit().join();
  }

  void signal(String name) throws Exception {
    assertThat(new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start()
        .waitFor()).isZero();
  }

  String address() {
    return address;
  }

  /** With timeouts that a loaded machine will not reach. */
  Configuration conf() {
    Configuration conf = Hdfs.conf();
    conf.set("fs.hdfs.impl", CachingFileSystem.class.getName());
    conf.set(Settings.SERVERS, address);
    conf.set(Settings.TIMEOUT, "120s");
    conf.setInt(Settings.STALL_TIMEOUT, stallTimeoutMs);
    return conf;
  }

  FileSystem newFileSystem() throws IOException {
    return FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf());
  }

  FallbackCounts fallbacks() {
    return Router.of(new Settings(conf())).fallbacks;
  }

  /** The sum of the samples whose name and labels start so. */
  long metric(String prefix) throws IOException {
    try (InputStream page = URI.create("http://" + http + "/metrics").toURL().openStream()) {
      return (long) new String(page.readAllBytes(), UTF_8).lines()
          .filter(line -> line.startsWith(prefix))
          .mapToDouble(line -> Double.parseDouble(line.substring(line.lastIndexOf(' ')))).sum();
    }
  }
}
