package io.ringcache.hadoop.testkit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Runs scripts and other JVMs. */
public final class Programs {
  private Programs() {
  }

  /** How one ended. */
  public record Result(int status, String output, String errors) {
    /** Its standard output, once it is known to have succeeded. */
    public String text() {
      assertThat(status).as(output + errors).isZero();
      return output.trim();
    }
  }

  /** A class path of those of this JVM's jars in whose paths the pattern is found. */
  public static String jarsMatching(String pattern) {
    return String.join(":", Stream.of(System.getProperty("java.class.path").split(":"))
        .filter(Pattern.compile(pattern).asPredicate()).toList());
  }

  /** Runs scripts/hdfs on the cluster that lives in {@code state}. */
  public static String hdfs(File state, String... args) {
    List<String> words = new ArrayList<>(List.of("../scripts/hdfs"));
    words.addAll(List.of(args));
    return run(Map.of("RINGCACHE_HDFS_DIR", state.toString()), words).text();
  }

  public static Result run(Map<String, String> environment, String... words) {
    return run(environment, List.of(words));
  }

  public static Result run(Map<String, String> environment, List<String> words) {
    try {
      Path errors = Files.createTempFile(Path.of("target"), "stderr", "");
      ProcessBuilder command = new ProcessBuilder(words).redirectError(errors.toFile());
      command.environment().putAll(environment);
      Process process = command.start();
      String output = new String(process.getInputStream().readAllBytes(), UTF_8);
      int status = process.onExit().join().exitValue();
      Result result = new Result(status, output, new String(Files.readAllBytes(errors), UTF_8));
      Files.delete(errors);
      return result;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
