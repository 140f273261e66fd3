package peers;

import alluxio.hadoop.LocalCacheFileSystem;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Takes Hadoop settings as KEY=VALUE arguments. Then runs one workload for each line of
 * tab-separated words on standard input, and answers with a line of JSON.
 */
public final class Driver {
  private Driver() {
  }

  public static void main(String[] settings) throws Exception {
    Workloads workloads = new Workloads(connect(settings));
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      System.out.println(run(workloads, line.split("\t")).toJson());
    }
  }

  private static FileSystem connect(String[] settings) throws Exception {
    Configuration conf = new Configuration();
    for (String setting : settings) {
      String[] pair = setting.split("=", 2);
      conf.set(pair[0], pair[1]);
    }
    FileSystem hdfs = FileSystem.get(conf);
    if (!conf.getBoolean("alluxio.user.client.cache.enabled", false)) {
      return hdfs;
    }
    FileSystem cached = new LocalCacheFileSystem(hdfs);
    cached.initialize(hdfs.getUri(), conf);
    return cached;
  }

  private static Measurement run(Workloads workloads, String[] words) throws Exception {
    switch (words[0]) {
      case "put":
        return workloads.put(new Path(words[1]), Long.parseLong(words[2]), words[3]);
      case "scan":
        return workloads.scan(new Path(words[1]), Long.parseLong(words[2]));
      case "shuffled":
        return workloads.shuffled(
            new Path(words[1]), Integer.parseInt(words[2]), Double.parseDouble(words[3]));
      case "replay":
        return workloads.replay(words[1], words[2], words[3].equals("positioned"), false);
      case "splits":
        return workloads.replay(words[1], words[2], words[3].equals("positioned"), true);
      default:
        throw new IllegalArgumentException("no workload is called " + words[0]);
    }
  }
}
