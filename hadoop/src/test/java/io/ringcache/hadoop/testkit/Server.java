package io.ringcache.hadoop.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.ringcache.hadoop.CachingFileSystem;
import io.ringcache.hadoop.internal.client.CacheClient;
import io.ringcache.hadoop.internal.client.FallbackCounts;
import io.ringcache.hadoop.internal.config.Settings;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.junit.rules.ExternalResource;
import org.junit.rules.TemporaryFolder;

/** A real {@code ringcache serve} process in front of {@link Hdfs} or another origin. */
public final class Server extends ExternalResource {
  private static final AtomicInteger STARTED = new AtomicInteger();

  private final TemporaryFolder folder = new TemporaryFolder(new File("target"));
  /** Clients are shared by settings, and a port may come round again. */
  private final int stallTimeoutMs = 120_000 + STARTED.incrementAndGet();
  private final String rules;
  private final List<String> flags;
  /** Null for the shared HDFS, which starts only if it is needed. */
  private String origin;
  private Map<String, String> environment;
  /** Null without a tailer. */
  private String maxStaleness;
  private Process tailer;
  private String tailerAddress;
  private Process process;
  private String address = "127.0.0.1:0";
  private String http;

  public Server() {
    this(null);
  }

  public Server(String rules, String... flags) {
    this.flags = List.of(flags);
    this.rules = rules;
  }

  /** Listens there, and not on any free port. */
  public Server at(String listen) {
    address = listen;
    return this;
  }

  public Server inFrontOf(String uri, File hadoopConfDir) {
    return inFrontOf(uri, Map.of("HADOOP_CONF_DIR", hadoopConfDir.toString()));
  }

  public Server inFrontOf(String uri, Map<String, String> variables) {
    origin = uri;
    environment = variables;
    return this;
  }

  /** Listens to a tailer of its own, and so answers opens from memory. */
  public Server withTailer(String staleness) {
    maxStaleness = staleness;
    return this;
  }

  @Override
  public void before() throws Exception {
    folder.create();
    if (origin == null) {
      inFrontOf(Hdfs.URI_OF_ROOT.toString(), Hdfs.CONF_DIR);
    }
    if (maxStaleness != null) {
      tailer = launch("tail", List.of("--listen", "127.0.0.1:0",
          "--user", Hdfs.direct().getFileStatus(new Path("/")).getOwner()));
      tailerAddress = awaitLine(tailer.inputReader(), "tail", "listening on ");
    }
    start();
  }

  @Override
  public void after() {
    kill();
    if (tailer != null) {
      tailer.destroyForcibly().onExit().join();
    }
    folder.delete();
  }

  /** Starts it, on the same port and cache if it has run before. */
  public void start() throws Exception {
    List<String> args = new ArrayList<>(List.of("--cache", folder.getRoot() + "/cache:128MiB",
        "--listen", address, "--http", "127.0.0.1:0"));
    args.addAll(flags);
    if (rules != null) {
      args.addAll(List.of("--rules",
          Files.writeString(folder.getRoot().toPath().resolve("rules.json"), rules).toString()));
    }
    if (tailer != null) {
      args.addAll(List.of("--tailer", tailerAddress, "--max-staleness", maxStaleness));
    }
    process = launch("serve", args);
    address = awaitLine(process.inputReader(), "serve", "listening on ");
    http = awaitLine(process.inputReader(), "serve", "http on ");
    if (tailer != null) {
      TestSupport.eventually("it is current", () -> metric("ringcache_metadata_current") == 1);
    }
  }

  private Process launch(String subcommand, List<String> args) throws IOException {
    ProcessBuilder command =
        new ProcessBuilder(System.getProperty("ringcache.binary"), subcommand, "--origin", origin);
    command.command().addAll(args);
    command.environment().putAll(environment);
    return command.redirectError(new File(folder.getRoot(), subcommand + ".log")).start();
  }

  private String awaitLine(BufferedReader lines, String subcommand, String prefix)
      throws IOException {
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      if (line.startsWith(prefix)) {
        return line.substring(prefix.length());
      }
    }
    throw new AssertionError(subcommand + " ended: "
        + Files.readString(folder.getRoot().toPath().resolve(subcommand + ".log")));
  }

  /** SIGKILL. */
  public void kill() {
    process.destroyForcibly().onExit().join();
  }

  public void signal(String name) throws Exception {
    signal(process, name);
  }

  public void signalTailer(String name) throws Exception {
    signal(tailer, name);
  }

  private static void signal(Process target, String name) throws Exception {
    assertThat(new ProcessBuilder("sh", "-c", "kill -" + name + " " + target.pid()).start()
        .waitFor()).isZero();
  }

  public String address() {
    return address;
  }

  /** What a command prints with {@code --json}. */
  public JsonNode json(String... words) throws IOException {
    List<String> command = new ArrayList<>(List.of(System.getProperty("ringcache.binary")));
    command.addAll(List.of(words));
    command.addAll(List.of("--json", "--server", address));
    return new ObjectMapper().readTree(Programs.run(Map.of(), command).text());
  }

  /** The bytes that {@code ringcache why} puts down to that cause. */
  public long missed(String uri, String cause) throws IOException {
    long bytes = 0;
    for (JsonNode each : json("why", uri).get("causes")) {
      bytes += cause.equals(each.get("cause").asText()) ? each.get("bytes").asLong() : 0;
    }
    return bytes;
  }

  public Configuration conf() {
    return configure(Hdfs.conf());
  }

  /** With timeouts that a loaded machine will not reach. */
  public Configuration configure(Configuration conf) {
    conf.set("fs.hdfs.impl", CachingFileSystem.class.getName());
    conf.set(Settings.SERVERS, address);
    conf.set(Settings.TIMEOUT, "120s");
    conf.setInt(Settings.STALL_TIMEOUT, stallTimeoutMs);
    return conf;
  }

  public FileSystem newFileSystem() throws IOException {
    return FileSystem.newInstance(Hdfs.URI_OF_ROOT, conf());
  }

  public FallbackCounts fallbacks() {
    return CacheClient.of(new Settings(conf(), false)).fallbacks;
  }

  /** The sum of the samples whose name and labels start so. */
  public long metric(String prefix) throws IOException {
    try (InputStream page = URI.create("http://" + http + "/metrics").toURL().openStream()) {
      return (long) new String(page.readAllBytes(), UTF_8).lines()
          .filter(line -> line.startsWith(prefix))
          .mapToDouble(line -> Double.parseDouble(line.substring(line.lastIndexOf(' ')))).sum();
    }
  }
}
