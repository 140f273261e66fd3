package io.ringcache.hadoop;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.config.Endpoint;
import io.ringcache.hadoop.internal.config.Settings;
import io.ringcache.hadoop.internal.fs.MountTable;
import io.ringcache.hadoop.internal.fs.ReadsThroughCache;
import io.ringcache.hadoop.internal.stream.CachedInputStream;
import io.ringcache.hadoop.internal.transport.Connection;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.VersionInfo;

/** The jar's main class: says whether this configuration reads through the cache, or why not. */
public final class Check {
  private static final String USAGE =
      "Usage: hadoop jar ringcache-hadoop.jar [-conf FILE] [-D KEY=VALUE]... [PATH]\n"
      + "Reads PATH, or a file under it, and says whether that went through ringcache.";

  private Check() {
  }

  /** Exits with 0 if reads go through the cache, 1 if they do not, and 2 on wrong usage. */
  public static void main(String[] args) {
    int status;
    try {
      status = Diagnosis.run(args, System.out);
    } catch (NoClassDefFoundError e) {
      System.err.println("Hadoop's client is not on the class path (" + e.getMessage() + ").\n"
          + USAGE + "\nWithout the hadoop command: java -cp 'ringcache-hadoop.jar:ENGINE_JARS/*' "
          + Check.class.getName());
      status = 2;
    }
    System.exit(status);
  }

  /**
   * Follows a read from the settings to the bytes, and stops at the first step that fails. It is a
   * class of its own so that {@code main} loads without Hadoop.
   */
  static final class Diagnosis {
    private static final int SAMPLE_BYTES = 1 << 20;
    private static final int MAX_FILES_LISTED = 1000;

    private final Configuration conf = new Configuration();
    private final PrintStream out;
    private String path = "/";

    private Diagnosis(PrintStream out) {
      this.out = out;
    }

    static int run(String[] args, PrintStream out) {
      if (Arrays.asList(args).contains("--help")) {
        out.println(USAGE);
        return 0;
      }
      Diagnosis diagnosis = new Diagnosis(out);
      String misuse = diagnosis.parse(new ArrayDeque<>(Arrays.asList(args)));
      if (misuse != null) {
        System.err.println(misuse + "\n" + USAGE);
        return 2;
      }
      String problem;
      try {
        problem = diagnosis.findProblem();
      } catch (IOException | RuntimeException e) {
        problem = String.valueOf(e.getMessage()).split("\n")[0];
      }
      out.println(problem == null
          ? "OK: reads go through ringcache." : "NOT CACHED: " + problem);
      return problem == null ? 0 : 1;
    }

    /** Hadoop's own option parser needs a library that Presto does not ship. */
    private String parse(Deque<String> args) {
      while (!args.isEmpty()) {
        String arg = args.remove();
        if (arg.startsWith("-D")) {
          String setting = arg.length() > 2 || args.isEmpty() ? arg.substring(2) : args.remove();
          String[] pair = setting.split("=", 2);
          if (pair.length != 2) {
            return "-D needs KEY=VALUE.";
          }
          conf.set(pair[0], pair[1]);
        } else if ("-conf".equals(arg) && !args.isEmpty()) {
          File file = new File(args.remove());
          if (!file.isFile()) {
            return "There is no file " + file + ".";
          }
          conf.addResource(new Path(file.toURI()));
        } else if (arg.startsWith("-") || !args.isEmpty()) {
          return "Unexpected argument: " + arg;
        } else {
          path = arg;
        }
      }
      return null;
    }

    private String findProblem() throws IOException {
      out.println("Hadoop " + VersionInfo.getVersion() + " on Java "
          + System.getProperty("java.version"));
      Path start = new Path(path);
      try (FileSystem fs = start.getFileSystem(conf)) {
        String scheme = fs.getUri().getScheme();
        if (!"hdfs".equals(scheme) && !"s3a".equals(scheme)) {
          return fs.makeQualified(start) + " is not in HDFS or S3. Give an hdfs:// or s3a:// URI.";
        }
        // Under ViewFs, the jar is the file system that a path is mounted from.
        FileSystem[] mounted = fs.getChildFileSystems();
        if (!(fs instanceof ReadsThroughCache) && mounted == null) {
          return notInUse(fs, "fs." + scheme + ".impl");
        }
        if (!anyServerAnswers("s3a".equals(scheme) ? Settings.forS3(fs.getConf())
            : new Settings(conf, UserGroupInformation.isSecurityEnabled()))) {
          return "no server answers, or none accepts this client. Start `ringcache serve`,"
              + " or correct " + Settings.SERVERS + " or the setting named above.";
        }
        Path file = firstFileWithBytes(fs, start);
        if (file == null) {
          return "found no file with any bytes under " + start + ". Name one.";
        }
        return mounted == null ? read(fs, file) : readMounted(fs, file);
      }
    }

    private String readMounted(FileSystem view, Path file) throws IOException {
      Path target = view.resolvePath(file);
      for (FileSystem fs : view.getChildFileSystems()) {
        if (fs.getUri().resolve("/").equals(target.toUri().resolve("/"))) {
          return fs instanceof ReadsThroughCache
              ? read(fs, target) : notInUse(fs, MountTable.TARGET_IMPL);
        }
      }
      return file + " is mounted from " + target + ". Check that path.";
    }

    private static String notInUse(FileSystem fs, String setting) {
      // By name, since each class loads only where its superclass is.
      String jarClass = "io.ringcache.hadoop.Caching"
          + ("s3a".equals(fs.getUri().getScheme()) ? "S3AFileSystem" : "FileSystem");
      return fs.getUri() + " is read by " + fs.getClass().getName() + ". Set " + setting + " to "
          + jarClass + ".";
    }

    private boolean anyServerAnswers(Settings settings) throws IOException {
      boolean any = false;
      for (Endpoint endpoint : settings.servers) {
        try {
          Connection connection = new Connection(endpoint, settings);
          String path = connection.describePath();
          connection.close();
          out.println("Server " + endpoint + ": " + connection.welcome + ", through " + path);
          any = true;
        } catch (CacheException e) {
          out.println("Server " + endpoint + ": " + e.getMessage());
        }
      }
      return any;
    }

    private static Path firstFileWithBytes(FileSystem fs, Path start) throws IOException {
      RemoteIterator<LocatedFileStatus> files = fs.listFiles(start, true);
      for (int listed = 0; listed < MAX_FILES_LISTED && files.hasNext(); listed++) {
        LocatedFileStatus file = files.next();
        if (file.getLen() > 0) {
          return file.getPath();
        }
      }
      return null;
    }

    private String read(FileSystem fs, Path file) throws IOException {
      String origin = "s3a".equals(fs.getUri().getScheme()) ? "S3" : "HDFS";
      try (CachedInputStream cached = ((ReadsThroughCache) fs).openCached(file);
          FSDataInputStream direct = ((ReadsThroughCache) fs).openDirect(file)) {
        if (cached == null) {
          return "the jar cannot be used with this Hadoop or Java. See the log.";
        }
        byte[] sample = new byte[Math.min(SAMPLE_BYTES, cached.available())];
        if (!cached.file.read(0, ByteBuffer.wrap(sample))) {
          return "the server opened " + file + " but could not read it. See the server's log.";
        }
        byte[] truth = new byte[sample.length];
        direct.readFully(0, truth);
        if (!Arrays.equals(sample, truth)) {
          return "the server and " + origin + " disagree about " + file
              + ". Compare the server's --origin.";
        }
        out.println("Read " + sample.length + " bytes of " + file + " as user "
            + cached.file.target.user + "; they match " + origin + ".");
        return null;
      } catch (CacheException e) {
        return file + ": " + e.getMessage() + " (" + e.reason().label() + ")." + advice(e, fs);
      }
    }

    private static String advice(CacheException refusal, FileSystem fs) {
      switch (refusal.reason()) {
        case UNKNOWN_ORIGIN:
          return " Start the server with --origin " + fs.getUri() + ".";
        case NOT_CACHED:
          return " Allow the path in the server's --rules. Encrypted files are never cached.";
        case BEING_WRITTEN:
          return " A file is cached once its writer has closed it.";
        case ORIGIN_UNAVAILABLE:
          return " Run `ringcache doctor` on the server's host.";
        default:
          return "";
      }
    }
  }
}
