package io.ringcache.hadoop.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.security.PrivilegedExceptionAction;
import java.util.List;
import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;

/** A real HDFS with two NameNodes, from scripts/hdfs. One serves all the tests of a run. */
public final class Hdfs {
  private static final File STATE = new File("target/hdfs").getAbsoluteFile();
  public static final File CONF_DIR = new File(STATE, "conf");
  public static final URI URI_OF_ROOT = start();

  private Hdfs() {
  }

  private static URI start() {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> script("stop")));
    script("stop");
    script("start", "--ha", "-D", "dfs.namenode.delegation.token.always-use=true");
    return URI.create(script("uri"));
  }

  private static String script(String... args) {
    return Programs.hdfs(STATE, args);
  }

  public static Configuration conf() {
    Configuration conf = new Configuration();
    conf.addResource(new Path(CONF_DIR + "/core-site.xml"));
    conf.addResource(new Path(CONF_DIR + "/hdfs-site.xml"));
    return conf;
  }

  /** HDFS's own client, whose changes the jar cannot see. */
  public static FileSystem direct() throws IOException {
    return FileSystem.get(URI_OF_ROOT, conf());
  }

  public static FileSystem as(String user, Configuration conf) throws IOException {
    return as(UserGroupInformation.createRemoteUser(user), conf);
  }

  /** A new instance of the default file system. */
  public static FileSystem as(UserGroupInformation user, Configuration conf) throws IOException {
    try {
      return user.doAs((PrivilegedExceptionAction<FileSystem>) () -> FileSystem.newInstance(conf));
    } catch (InterruptedException e) {
      throw new AssertionError(e);
    }
  }

  /** Writes blocks of 1 MiB, so that a file of a few MiB has several. */
  public static Path write(FileSystem fs, String name, byte[] content) throws IOException {
    Path path = new Path(name);
    try (FSDataOutputStream out = fs.create(path, true, 4096, (short) 1, 1 << 20)) {
      out.write(content);
    }
    return path;
  }

  /** Clients' questions to the NameNodes so far, without the cluster's own chatter. */
  public static long nameNodeCalls() throws IOException {
    return nameNodeCalls("get.*|check.*|is.*|msync");
  }

  public static long nameNodeCalls(String methods) throws IOException {
    JsonNode calls = control("nameNodeCalls");
    AtomicLong total = new AtomicLong();
    calls.fieldNames().forEachRemaining(method -> {
      if (method.matches(methods)) {
        total.addAndGet(calls.get(method).asLong());
      }
    });
    return total.get();
  }

  /** Returns once the file is closed again. */
  public static void truncate(Path path, long length) throws Exception {
    DistributedFileSystem hdfs = (DistributedFileSystem) direct();
    hdfs.truncate(path, length);
    TestSupport.eventually("the last block is cut", () -> {
      heartbeat();
      return hdfs.isFileClosed(path);
    });
  }

  public static Path snapshot(Path directory) throws IOException {
    ((DistributedFileSystem) direct()).allowSnapshot(directory);
    return direct().createSnapshot(directory);
  }

  /** Where the active NameNode serves WebHDFS. */
  public static String httpAddress() throws IOException {
    return control("httpAddress").asText();
  }

  /** Has the DataNode carry out deletions and truncations now, not at its next heartbeat. */
  public static void heartbeat() throws IOException {
    control("dropDeletedBlocks");
  }

  /** The caller contexts under which the NameNode has audited an open of this file. */
  public static List<String> callerContexts(Path path) throws IOException {
    List<String> contexts = new ArrayList<>();
    control(Map.of("op", "callerContexts", "file", path.toUri().getPath()))
        .forEach(context -> contexts.add(context.asText()));
    return contexts;
  }

  private static JsonNode control(String op) throws IOException {
    return control(Map.of("op", op));
  }

  private static JsonNode control(Map<String, String> request) throws IOException {
    ObjectMapper json = new ObjectMapper();
    int port = Integer.parseInt(Files.readString(STATE.toPath().resolve("control")).trim());
    try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
      socket.getOutputStream().write((json.writeValueAsString(request) + "\n").getBytes(UTF_8));
      return json.readTree(socket.getInputStream()).required("ok");
    }
  }
}
